"""Made-up packages, with every part that a report can show."""

import random
from datetime import UTC, datetime, timedelta

from airflow_rocprof.core.model.comparisons import AbResult, NightResult, Pairing
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, REPORT_FILE, Manifest, ShardRecord, TaskFailure
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement, write_measurements
from airflow_rocprof.core.model.plan import BenchmarkInfo
from airflow_rocprof.core.model.shard_result import BuildRecord, MissingShape, ShardResult
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.model.verdicts import AbVerdict, NightLabel, NightVerdict
from airflow_rocprof.core.report.page import render_report
from airflow_rocprof.core.util.documents import write_document
from tests.profiles import make_profile

START = datetime(2026, 3, 1, 2, 0, tzinfo=UTC)
MODEL = "AMD Instinct MI300X"
HOSTILE = "</script></style></title><img src=x onerror=window.hacked=1>\"'&amp; {{7*7}} $\\frac{ 名"


def shape(m, problem_key="", data_type="s"):
    return Shape(data_type, 0, 1, m, 1000, 1, 500, problem_key)


def gpu(index=0, **fields):
    defaults = {"kind": "gpu", "key": f"0000:{index:02x}:00.0", "host": "node1", "model": MODEL}
    return Device(index=index, **defaults | fields)


def shard(name, start=0, end=60, *, device=None, planned=None, recheck=False, **fields):
    defaults = {"status": "complete", "workload": "tensile", "profiler": "rocprofv3", "command": ["Tensile"]}
    result = ShardResult(
        name=name,
        device=device or gpu(),
        started_at=START + timedelta(seconds=start),
        finished_at=START + timedelta(seconds=end),
        **defaults | fields,
    )
    return ShardRecord(name=name, estimated_seconds=planned, result=result, recheck=recheck)


def judged(of, verdict, change, baseline_ns=100_000.0, **fields):
    scatter = random.Random(getattr(of, "m", 0))
    defaults = {
        "noise": 0.01,
        "nights": 20,
        "history": tuple(baseline_ns * scatter.gauss(1, 0.01) for _ in range(20)),
    }
    ns = baseline_ns * (1 + change)
    return NightVerdict(
        subject=of, verdict=verdict, change=change, ns=ns, baseline_ns=baseline_ns, **defaults | fields
    )


def write_package(folder, measurements=(), *, name="nightly", **fields):
    """Write the manifest, the measurements and the report. Returns the report's path."""
    defaults = {
        "status": "complete",
        "benchmark": BenchmarkInfo(name=name, file=f"{name}.yaml", format="tensile", sha256="ab" * 32),
    }
    manifest = Manifest(created_at=START, created_by="airflow-rocprof 1.0.0", **defaults | fields)
    folder.mkdir(parents=True, exist_ok=True)
    write_measurements(measurements, folder / MEASUREMENTS_FILE)
    write_document(manifest, folder / MANIFEST_FILE)
    (folder / REPORT_FILE).write_text(render_report(folder, manifest), encoding="utf-8")
    return folder / REPORT_FILE


def write_large_night(folder, shapes, regressed, repeats=1, **fields):
    """Shapes m=1 and up on eight GPUs. The last ``regressed`` got slower, and the very last by the most."""
    verdicts, measurements = [], []
    for m in range(1, shapes + 1):
        rank = m - (shapes - regressed)
        entry = judged(shape(m), *(("regressed", 0.1 + rank / 1000) if rank > 0 else ("unchanged", 0.0)))
        kernel = f"Cijk_Ailk_Bjlk_SB_MT{m % 300}x64x16_" + "GRVW4_" * 70
        verdicts.append(entry)
        measurements += [Measurement(entry.subject, entry.ns, kernel, shard=f"part_{m % 32:02}")] * repeats
    shards = [
        shard(f"part_{n:02}", n // 8 * 600, n // 8 * 600 + 590 - 7 * n, device=gpu(n % 8), planned=500)
        for n in range(32)
    ]
    comparison = NightResult(verdicts=verdicts)
    return write_package(folder, measurements, shards=shards, comparison=comparison, **fields)


def tensile_name(tile, last=1):
    """As long as a real one, with a difference in the middle and one at the very end."""
    return f"Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT{tile}x256x64_{'GRVWA8_LPA16_' * 35}WGM{last}"


def write_eventful_night(folder):
    """New and standing regressions on two device models, and every kind of failure."""
    good, bad = (
        NightLabel(name=f"nightly-{day}.rpdb", build=build, labels={"commit": commit})
        for day, build, commit in (("monday", "rocm-7.1", "4f2a9c1"), ("tuesday", "rocm-7.2", "b81e07d"))
    )
    began = {"last_good": good, "first_bad": bad, "device_model": MODEL}
    upgrade, other_card = "ROCm 7.1 -> 7.2", {"device_model": "AMD Instinct MI250X"}
    verdicts = [
        judged(shape(4096), "regressed", 0.62537, causes=(upgrade, "VGPRs 128 -> 256"), **began),
        judged(shape(4096), "regressed", 0.2, causes=(upgrade,), **began | other_card),
        judged(
            shape(512),
            "regressed",
            0.9,
            standing=True,
            slow_nights=4,
            unchanged=("kernel", "clocks"),
            **began,
        ),
        judged(shape(64), "improved", -0.2, device_model=MODEL),
        judged(shape(96), "noisy", 0.04, device_model=MODEL),
        judged(shape(128), "unchanged", 0.0, device_model=MODEL),
        NightVerdict(subject=shape(256), verdict="new", ns=5e4, device_model="AMD Instinct MI355X"),
    ]
    kernels = [tensile_name(64 << position // 2, position % 2) for position in range(len(verdicts))]
    make_profile(folder / "0.db", {kernel: [1000 * len(kernel)] for kernel in kernels})
    error = "The workload was killed by signal 9 after 40 s, probably for want of memory on its host."
    hosts = [gpu(host=f"gpu-node{number}.performance.cluster.example.com") for number in (17, 18)]
    reason = "No earlier night was measured on AMD Instinct MI355X."
    return write_package(
        folder,
        [
            Measurement(
                entry.subject, entry.ns, kernel, 10, entry.device_model, shard="part_0", validated=True
            )
            for entry, kernel in zip(verdicts, kernels, strict=True)
        ],
        status="partial",
        benchmark=BenchmarkInfo(
            name="nightly", file="a.csv", format="csv", sha256="", notes=["No type, so f32."]
        ),
        databases=["0.db"],
        shards=[
            shard("part_0", -7200, -7100, device=hosts[0], planned=70),
            shard("part_1", -7200, -7160, device=hosts[1], status="failed", error=error, log_tail="Killed"),
            ShardRecord(name="part_2", estimated_seconds=60),
        ],
        missing=[MissingShape(shape(m), "part_1", error) for m in (7, 8)],
        failures=[
            TaskFailure(task="profile[1]", cause=f"Shard part_1 failed: {error}", shard="part_1"),
            TaskFailure(task="profile[2]", cause="rocprofv3 was not found.\nFix: install rocprofiler-sdk."),
        ],
        comparison=NightResult(
            verdicts=verdicts, geomean_change=0.19, notes=[reason], uncompared=1, uncompared_reasons=[reason]
        ),
    )


def write_a_b(folder):
    """The build ``pull`` against ``main``: one shape is slower, and one undecided."""
    both = {"baseline_ns": 100_000, "rounds": 4}
    verdicts = [
        AbVerdict(
            subject=shape(4096), verdict="regressed", change=0.2, low=0.18, high=0.22, ns=120_000, **both
        ),
        AbVerdict(subject=shape(64), verdict="noisy", change=0.02, low=-0.03, high=0.07, ns=102_000, **both),
    ]
    verdicts[1].needs = "about 9 more rounds"
    rows = [
        Measurement(entry.subject, ns, f"of_{build}", build=build, round=1)
        for entry in verdicts
        for build, ns in (("main", entry.baseline_ns), ("pull", entry.ns))
    ]
    pairing = Pairing(a=BuildRecord(name="main"), b=BuildRecord(name="pull"))
    return write_package(folder, rows, comparison=AbResult(verdicts=verdicts, paired=pairing))


def write_hostile_night(folder):
    """Every text that a benchmark, a profile or a tool supplies is ``HOSTILE``."""
    slow, lost = shape(1, HOSTILE, data_type=HOSTILE.lower()), shape(2, HOSTILE)
    texts = {
        "versions": {HOSTILE: HOSTILE},
        "overrides": {HOSTILE: HOSTILE},
        "device_state": {HOSTILE: HOSTILE},
    }
    failure = {"status": "failed", "error": HOSTILE, "log_tail": HOSTILE, "command": [HOSTILE]}
    make_profile(folder / "0.db", {HOSTILE: [100]})
    return write_package(
        folder,
        [Measurement(slow, 150_000, HOSTILE)],
        databases=["0.db"],
        benchmark=BenchmarkInfo(name=HOSTILE, file=HOSTILE, format="csv", sha256="", notes=[HOSTILE]),
        failures=[TaskFailure(task="check", cause=HOSTILE)],
        status="partial",
        shards=[
            shard(HOSTILE, device=gpu(host=f"{HOSTILE}\x00", model=HOSTILE, key=HOSTILE), **texts, **failure),
            shard("plain", workload=HOSTILE, profiler=HOSTILE),
        ],
        missing=[MissingShape(lost, HOSTILE, HOSTILE)],
        comparison=NightResult(verdicts=[judged(slow, "regressed", 0.5, causes=(HOSTILE,))], notes=[HOSTILE]),
    )
