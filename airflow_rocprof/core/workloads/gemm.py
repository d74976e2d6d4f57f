"""The built-in workload, which needs none of AMD's programs."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import InputError, Problem
from airflow_rocprof.core.job import Command, Job
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.results.measurements import Measurement
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.shapes import Shape
from airflow_rocprof.core.workloads.base import Harvest


class GemmWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    repeats: int = 5
    name = "gemm"

    def check(
        self, kind: DeviceKind, profiler: Profiler, settings: Settings, environment: Mapping[str, str]
    ) -> list[Problem]:
        return [] if kind == "cpu" else [Problem("gemm runs on a CPU only.", "Choose the device 'cpu'.")]

    def dispatches(self, shard: Path | None) -> int | None:
        return len(read_benchmark(shard).shapes()) * (self.repeats + 1) if shard else None

    def launch(self, job: Job, profiler: Profiler) -> Command:
        if job.shard is None:
            raise InputError("The gemm workload needs a shard.")
        request = job.work_dir / "request.json"
        shapes = list(read_benchmark(job.shard).shapes())
        request.write_bytes(msgspec.json.encode({"shapes": shapes, "repeats": self.repeats}))
        program = Path(__file__).with_name("gemm_program.py")
        argv = [sys.executable, "-I", str(program), str(request), str(job.out_dir / "timings.jsonl")]
        return profiler.wrap(Command(argv, {"OPENBLAS_NUM_THREADS": "1"}), job)

    def collect(self, job: Job) -> Harvest:
        harvest = Harvest()
        for line in (job.out_dir / "timings.jsonl").read_text().splitlines():
            entry = json.loads(line)
            shape = Shape(**entry["shape"])
            if "error" in entry:
                harvest.reasons[shape] = entry["error"]
            harvest.measurements.extend(Measurement(shape, ns, "numpy.matmul") for ns in entry.get("ns", []))
        return harvest
