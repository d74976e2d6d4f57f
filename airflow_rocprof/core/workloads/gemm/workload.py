"""Tells the program which products to compute, and turns its lines into measurements and a rocpd database."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.model.datatypes import element_bytes, type_name
from airflow_rocprof.core.model.device import Device, DeviceKind
from airflow_rocprof.core.model.measurements import Measurement, is_valid_time
from airflow_rocprof.core.model.problem_key import TYPE_NAMES, ShapeDetails, format_key, stored_extents
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import Progress
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.rocpd.write import Dispatch, write_database
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.workloads.base import UnsupportedShapeError, WorkloadOutput, WorkloadRun

_LIBRARIES = {"cpu": "numpy", "gpu": "torch"}

# NumPy has no BLAS for half precision: it would convert each element to single, a hundred times slower.
_BLAS_TYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
_DTYPES = {"cpu": _BLAS_TYPES, "gpu": _BLAS_TYPES | {"h": "float16", "b": "bfloat16"}}

_PROGRAM = Path(__file__).with_name("program.py")
_REQUEST = "request.json"
_TIMINGS = "timings.jsonl"
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_DISPATCHES_BESIDE_TIMINGS = 32  # The inputs, the warm-up and the spot check.
_GPU_BUILD = "import torch; print(bool(torch.version.hip or torch.version.cuda or torch.cuda.is_available()))"


def operands_of(shape: Shape, details: ShapeDetails, workload: str) -> dict[str, Any]:
    """The part of an entry of the program's request that does not depend on the types."""
    if not shape.flops:
        raise UnsupportedShapeError(f"{workload} cannot compute a product with a dimension of 0.")
    if shape.batch > 1 and details.strides["d"] < details.leading["d"] * shape.n:
        raise UnsupportedShapeError(f"{workload} cannot compute a batch whose results overlap in memory.")
    try:
        alpha, beta = float(details.alpha), float(details.beta)
    except ValueError:
        raise UnsupportedShapeError(f"{workload} takes only real numbers for alpha and beta.") from None
    # BLAS stores columns and both libraries store rows, so the same memory gives D' = B' A'.
    layouts = {
        "left": _layout(shape, details, "b", shape.transpose_b),
        "right": _layout(shape, details, "a", shape.transpose_a),
        "product": _layout(shape, details, "d"),
    }
    return {
        "shape": shape,
        "label": str(shape),
        "layouts": layouts | ({"addend": _layout(shape, details, "c")} if beta else {}),
        "alpha": alpha,
        "beta": beta,
    }


def _refuse_other_problems(shape: Shape, details: ShapeDetails, kind: DeviceKind) -> None:
    if shape.data_type not in _DTYPES[kind]:
        known = ", ".join(map(type_name, _DTYPES[kind]))
        cause = f"the type {type_name(shape.data_type)} on a {kind.upper()}, only {known}"
    elif not details.is_plain:
        cause = f"more than a plain product, and this one has {format_key(details.features)}"
    elif types := _other_types(shape, details):
        cause = f"the type {type_name(shape.data_type)} with {format_key(types)}"
    else:
        return
    raise UnsupportedShapeError(f"gemm cannot compute {cause}.")


def _other_types(shape: Shape, details: ShapeDetails) -> dict[str, str]:
    usual = ShapeDetails.of(replace(shape, problem_key=""))
    codes = {name: getattr(details, name) for name in TYPE_NAMES}
    return {name: type_name(code) for name, code in codes.items() if code != getattr(usual, name)}


def _layout(shape: Shape, details: ShapeDetails, matrix: str, transposed: int = 0) -> list[list[int]]:
    """The extents and the strides, in elements, of a batch of matrices."""
    rows, columns = stored_extents(shape)[matrix]
    stride, leading = details.strides[matrix], details.leading[matrix]
    if transposed:
        return [[shape.batch, rows, columns], [stride, 1, leading]]
    return [[shape.batch, columns, rows], [stride, leading, 1]]


class _Line(msgspec.Struct):
    """The first line tells of the process, and each other of one shape."""

    pid: int | None = None
    versions: dict[str, str] = {}
    shape: Shape | None = None
    timings: list[tuple[int, int]] = []
    solution: str = ""
    validated: bool = False
    error: str = ""


class GemmWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    repeats: Annotated[int, msgspec.Meta(ge=1)] = 5
    seconds: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 2.0
    """The time budget of one shape's timings. The first is always taken."""
    name = "gemm"

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        return _numpy_problems(tools) if kind == "cpu" else _torch_problems(tools)

    def dispatches(self, benchmark: Benchmark) -> int | None:
        return len(benchmark.shapes()) * (self.repeats + _DISPATCHES_BESIDE_TIMINGS)

    def describe(self, shape: Shape, device: Device) -> dict[str, Any]:
        """One entry of the program's request."""
        details = ShapeDetails.of(shape)
        _refuse_other_problems(shape, details, device.kind)
        return operands_of(shape, details, self.name) | {
            "dtype": _DTYPES[device.kind][shape.data_type],
            "element_bytes": element_bytes(shape.data_type),
        }

    def _describe_all(self, benchmark: Benchmark, job: Job) -> tuple[list[dict[str, Any]], dict[Shape, str]]:
        """The entries of the request, and why each other shape has none."""
        gemms, refused = [], {}
        for shape in benchmark.shapes():
            try:
                gemms.append(self.describe(shape, job.device))
            except UnsupportedShapeError as error:
                refused[shape] = str(error)
        return gemms, refused

    def begin(self, benchmark: Benchmark, job: Job) -> WorkloadRun:
        gemms, refused = self._describe_all(benchmark, job)
        command = self._command(gemms, job)
        return WorkloadRun(
            run=lambda supervise: supervise(command),
            progress=lambda: Progress.of(
                len(_read_lines(job.out_dir / _TIMINGS)[1:]), len(benchmark.shapes())
            ),
            collect=lambda: self._collect(refused, job),
        )

    def variables(self, job: Job) -> dict[str, str]:
        # Unlike -P, the variable does no harm to an image's older Python.
        return _ONE_THREAD | {"PYTHONSAFEPATH": "1"}

    def _command(self, gemms: list[dict[str, Any]], job: Job) -> Command:
        request = {"kind": job.device.kind, "gemms": gemms, "repeats": self.repeats, "seconds": self.seconds}
        (job.work_dir / _REQUEST).write_bytes(msgspec.json.encode(request))
        files = job.reachable(_PROGRAM), job.work_dir / _REQUEST, job.out_dir / _TIMINGS
        return job.wrap(Command([_interpreter(job), *map(str, files)], self.variables(job)))

    def _collect(self, refused: dict[Shape, str], job: Job) -> WorkloadOutput:
        process, *lines = _read_lines(job.out_dir / _TIMINGS) or [_Line()]
        output = WorkloadOutput(refused=refused, versions=process.versions)
        dispatches = []
        for line in lines:
            assert line.shape
            kernel = f"{_LIBRARIES[job.device.kind]} gemm {line.shape.coded()}"
            if line.error:
                output.reasons[line.shape] = line.error
            row = Measurement(line.shape, 0, kernel, solution=line.solution, validated=line.validated)
            for start, ns in line.timings:
                if is_valid_time(ns):
                    output.measurements.append(replace(row, ns=ns))
                    dispatches.append(Dispatch(kernel, start, start + ns))
        if dispatches and not job.profiler:
            output.databases.append(database := job.out_dir / "gemm_results.db")
            write_database(database, dispatches, job.device, pid=process.pid, command=self.name)
        return output


def _numpy_problems(tools: Tools) -> list[Problem]:
    """The worker has NumPy, but an image may not."""
    python = tools.find(tools.python) or tools.python
    if tools.launcher and (answer := tools.ask([python, "-c", "import numpy"])).status:
        return [Problem(f"{python} cannot import NumPy: {answer.last_line}.", "Install it in the image.")]
    return []


def _torch_problems(tools: Tools) -> list[Problem]:
    fix = "Set [rocprof] torch_python to an interpreter that has PyTorch's ROCm build."
    if not tools.settings.torch_python:
        return [Problem("This workload needs PyTorch to run on a GPU.", fix)]
    if not (python := tools.find(tools.settings.torch_python)):
        return [Problem(f"The interpreter {tools.settings.torch_python} was not found.", fix)]
    answer = tools.ask([python, "-c", _GPU_BUILD])
    if answer.status:
        return [Problem(f"{python} cannot import PyTorch: {answer.last_line}.", fix)]
    return [] if "True" in answer.text.split() else [Problem(f"{python} has a CPU build of PyTorch.", fix)]


def _interpreter(job: Job) -> str:
    if job.device.kind == "cpu":
        return job.tools.python
    python = job.tools.settings.torch_python
    return job.tools.find(python) or python


def _read_lines(path: Path) -> list[_Line]:
    """A crash may have cut the last line short, or come before the first."""
    lines = []
    with suppress(FileNotFoundError, msgspec.DecodeError), path.open("rb") as file:
        for text in file:
            lines.append(msgspec.json.decode(text, type=_Line))
    return lines
