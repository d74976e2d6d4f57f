"""The guide "Gate a ROCm upgrade", followed with the two real releases."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from airflow_rocprof.core.model.manifest import read_manifest
from airflow_rocprof.core.model.measurements import read_measurements
from tests.rocm.host import NEWER, OLDER, read_launches
from tests.support import COMMAND, cli

GUIDE = Path(__file__).parents[2] / "docs/guides/gate.md"
TRAP = "qkv'; touch pwned; $(touch pwned) `touch pwned`"
SHAPES = f'm,n,k,type,label,call_count\n512,256,128,f16,"{TRAP}",80\n1024,2048,512,bf16,down,80\n'
QUICKLY = ("--profiler", "none", "--devices", "0", "--workload-option", "seconds=0.001")


def build(rocm, name, **keys):
    return rocm.write(f"{name}.yaml", json.dumps(keys))


def package_of(done):
    return Path(done.stdout.splitlines()[-1])


def reproduce(rocm, package):
    """The times that the script prints, and the sizes that it launches."""
    log = rocm.folder / "reproduced.txt"
    plain = {"PATH": "/usr/bin:/bin", "NULL_HIP_LOG": str(log)}
    done = subprocess.run([package / "repro.sh"], cwd=rocm.folder, env=plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not (rocm.folder / "pwned").exists()
    lines = done.stdout.splitlines()
    headers = [number for number, line in enumerate(lines) if ",us" in line]
    rows = [dict(zip(lines[n].split(","), lines[n + 1].split(","), strict=False)) for n in headers]
    return [float(row["us"]) for row in rows], {each.sizes[0] for each in read_launches(log)} - {0}


def run_the_guides_job(rocm):
    (job,) = re.findall(r"```sh\n(#!/bin/sh\n.*?)```", GUIDE.read_text(), re.DOTALL)
    env = os.environ | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    argv = ["sh", "-c", job, "gate.sh", *QUICKLY]
    return subprocess.run(argv, cwd=rocm.folder, env=env, stderr=subprocess.PIPE, text=True)


def test_the_guides_job_ends_with_the_cause_when_a_release_is_not_installed(rocm):
    rocm.write("gemms.csv", SHAPES)
    build(rocm, "current", rocm_path=str(OLDER))
    build(rocm, "candidate", rocm_path=str(rocm.folder / "typo"))

    done = run_the_guides_job(rocm)

    assert done.returncode == 1
    assert done.stderr.endswith("Correct the path, or build it first.\n")


def test_the_guides_job_fails_a_slower_release_and_its_script_shows_the_same(rocm):
    rocm.configure(keep_env="NULL_HIP_*")
    rocm.write("gemms.csv", SHAPES)
    build(rocm, "current", rocm_path=str(OLDER))
    build(rocm, "candidate", rocm_path=str(NEWER), env={"NULL_HIP_SLOWDOWN": "3@512"})

    done = run_the_guides_job(rocm)

    assert done.returncode == 1
    (package,) = rocm.folder.glob("gate/ab/gemms/*.rpdb")
    worst = read_manifest(package).comparison.losers()[0]
    assert (worst.subject.m, worst.label) == (512, TRAP)
    assert ElementTree.parse(rocm.folder / "gate/junit.xml").getroot().get("failures") != "0"
    for page in (rocm.folder / "gate/summary.md", package / "report.html"):
        assert "hipblaslt-bench -m 512 -n 256 -k 128 " in page.read_text()
    script = (package / "repro.sh").read_text()
    assert worst.run.kernel in script
    assert f"solution {worst.baseline_run.solution}," in script
    (before, after, *_), sizes = reproduce(rocm, package)
    assert 512 in sizes
    assert abs(after / before / (1 + worst.change) - 1) < 0.1


def test_a_slower_night_has_a_script_with_the_last_good_nights_settings(rocm):
    rocm.configure(keep_env="NULL_HIP_*")
    arguments = ("run", rocm.write("gemms.csv", SHAPES), "--out", rocm.folder / "nights", *QUICKLY)
    good = package_of(cli(*arguments))
    slower = build(rocm, "slower", env={"NULL_HIP_SLOWDOWN": "2@1024"})

    bad = package_of(cli(*arguments, "--build", slower, status=1))

    assert not (good / "repro.sh").exists()
    (before, after), sizes = reproduce(rocm, bad)
    assert sizes == {1024}
    assert 1.8 < after / before < 2.2
    cli("verify", bad)


def test_rocblas_is_held_against_hipblaslt_on_the_hosts_timer(rocm):
    a, b = (build(rocm, name, workload=f"{name}-bench") for name in ("rocblas", "hipblaslt"))
    shapes = rocm.write("gemms.csv", "m,n,k,type\n1024,2048,512,f16\n")

    done = cli(
        "ab",
        shapes,
        "--a",
        a,
        "--b",
        b,
        "--out",
        rocm.folder / "ab",
        "--max-rounds",
        2,
        "--on-regression",
        "warn",
        *QUICKLY,
    )

    (entry,) = read_manifest(package_of(done)).comparison.verdicts
    assert (entry.rounds, "host-timer" in entry.method) == (2, True)
    commands = {row.build: row.command for row in read_measurements(package_of(done))}
    assert [commands[name].split()[0] for name in commands] == ["rocblas-bench", "hipblaslt-bench"]
    assert "use_gpu_timer" not in commands["hipblaslt"]
