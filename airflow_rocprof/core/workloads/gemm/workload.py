"""Starts the program, and turns its lines into measurements and a rocpd database."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.job import Command, Job, find_tool
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.results.measurements import Measurement, is_valid_time
from airflow_rocprof.core.rocpd.write import Dispatch, write_database
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.shapes import Shape
from airflow_rocprof.core.tools import ask
from airflow_rocprof.core.workloads.base import Harvest, UnsupportedShapeError, benchmark_of
from airflow_rocprof.core.workloads.gemm.products import LIBRARIES, describe

_PROGRAM = Path(__file__).with_name("program.py")
_REQUEST = "request.json"
_TIMINGS = "timings.jsonl"
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_DISPATCHES_BESIDE_TIMINGS = 32  # The inputs, the warm-up and the spot check.
_GPU_BUILD = "import torch; print(bool(torch.version.hip or torch.version.cuda or torch.cuda.is_available()))"


class _Line(msgspec.Struct):
    """The first line tells of the process, and each other of one shape."""

    pid: int | None = None
    versions: dict[str, str] = {}
    shape: Shape | None = None
    timings: list[tuple[int, int]] = []
    error: str = ""


class _Launch(msgspec.Struct):
    """The part of the request that ``collect`` needs."""

    refused: list[tuple[Shape, str]]
    own_database: bool


class GemmWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    repeats: Annotated[int, msgspec.Meta(ge=1)] = 5
    seconds: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 2.0
    """The time budget of one shape's timings. The first is always taken."""
    name = "gemm"

    def check(
        self, kind: DeviceKind, profiler: Profiler, settings: Settings, environment: Mapping[str, str]
    ) -> list[Problem]:
        if kind == "cpu":
            return []
        fix = "Set [rocprof] torch_python to an interpreter that has PyTorch's ROCm build."
        if not settings.torch_python:
            return [Problem("The gemm workload needs PyTorch to run on a GPU.", fix)]
        if not (python := find_tool(settings.torch_python, settings, environment)):
            return [Problem(f"The interpreter {settings.torch_python} was not found.", fix)]
        answer = ask([python, "-c", _GPU_BUILD], environment)
        if answer.status:
            cause = answer.text.strip().rpartition("\n")[2]
            return [Problem(f"{python} cannot import PyTorch: {cause}.", fix)]
        return (
            [] if "True" in answer.text.split() else [Problem(f"{python} has a CPU build of PyTorch.", fix)]
        )

    def dispatches(self, shard: Path | None) -> int | None:
        shapes = read_benchmark(shard).shapes() if shard else {}
        return len(shapes) * (self.repeats + _DISPATCHES_BESIDE_TIMINGS)

    def launch(self, job: Job, profiler: Profiler) -> Command:
        gemms, refused = [], []
        for shape in benchmark_of(job).shapes():
            try:
                gemms.append(describe(shape, job.device.kind))
            except UnsupportedShapeError as error:
                refused.append((shape, str(error)))
        request = {"kind": job.device.kind, "gemms": gemms, "repeats": self.repeats, "seconds": self.seconds}
        request |= msgspec.structs.asdict(_Launch(refused, own_database=profiler.name == "none"))
        (job.work_dir / _REQUEST).write_bytes(msgspec.json.encode(request))
        argv = [*_interpreter(job), str(_PROGRAM), str(job.work_dir / _REQUEST), str(job.out_dir / _TIMINGS)]
        return profiler.wrap(Command(argv, _ONE_THREAD), job)

    def collect(self, job: Job) -> Harvest:
        launch = msgspec.json.decode((job.work_dir / _REQUEST).read_bytes(), type=_Launch)
        process, *lines = _read_lines(job.out_dir / _TIMINGS) or [_Line()]
        harvest = Harvest(refused=dict(launch.refused), versions=process.versions)
        dispatches = []
        for line in lines:
            assert line.shape
            kernel = f"{LIBRARIES[job.device.kind]} gemm {line.shape}"
            if line.error:
                harvest.reasons[line.shape] = line.error
            for start, ns in line.timings:
                if is_valid_time(ns):
                    harvest.measurements.append(Measurement(line.shape, ns, kernel))
                    dispatches.append(Dispatch(kernel, start, start + ns))
        if launch.own_database and dispatches:
            harvest.databases.append(database := job.out_dir / "gemm_results.db")
            write_database(database, dispatches, job.device, pid=process.pid, command=self.name)
        return harvest


def _interpreter(job: Job) -> list[str]:
    if job.device.kind == "cpu":
        return [sys.executable, "-P"]
    python = job.settings.torch_python
    # Not resolved: a virtual environment's interpreter is a link.
    return [str(Path(find_tool(python, job.settings, job.environment) or python).absolute())]


def _read_lines(path: Path) -> list[_Line]:
    """A crash may have cut the last line short, or come before the first."""
    lines = []
    with suppress(FileNotFoundError, msgspec.DecodeError), path.open("rb") as file:
        for text in file:
            lines.append(msgspec.json.decode(text, type=_Line))
    return lines
