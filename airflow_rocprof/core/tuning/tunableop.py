"""PyTorch's TunableOp: PyTorch searches rocBLAS and hipBLASLt, and its results file names the winners."""

import shlex
from collections.abc import Collection, Hashable, Mapping
from pathlib import PurePath
from typing import Any

from airflow_rocprof.core.model.comparisons import TUNING_FILES, TunerName, Tuning
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.tuning.tuner import Entry, TuningFile
from airflow_rocprof.core.util.options import make_options
from airflow_rocprof.core.workloads.base import UnsupportedShapeError, Workload
from airflow_rocprof.core.workloads.gemm.pytorch import PytorchWorkload, tunableop_row

_ENABLED, _TUNING, _FILENAME, _RECORD, _ROTATING = (
    f"PYTORCH_TUNABLEOP_{name}"
    for name in ("ENABLED", "TUNING", "FILENAME", "RECORD_UNTUNED", "ROTATING_BUFFER_SIZE")
)


class _Search(PytorchWorkload, frozen=True):
    """With tuning on, PyTorch searches at the first call. Its offline tuner would skip a single token."""

    def variables(self, job: Job) -> dict[str, str]:
        variables = TUNABLEOP.deployment(str(job.out_dir / TUNABLEOP.file)) | {_TUNING: "1"}
        if _ROTATING not in job.environment:
            variables[_ROTATING] = "512"  # MB. By default the matrices would stay in the last cache.
        return super().variables(job) | variables


class TunableopTuner:
    name: TunerName = "tunableop"
    library = "PyTorch"
    workload = PytorchWorkload.name
    file = TUNING_FILES[name]
    device_file = "tunableop_results0.csv"
    spoilers: Collection[str] = (_ENABLED, _RECORD)
    skipped_solutions: Collection[str] = ()

    def key_of(self, shape: Shape) -> Hashable:
        try:
            return _key(*tunableop_row(shape))
        except UnsupportedShapeError:
            return shape

    def search(self, options: Mapping[str, Any]) -> Workload:
        return make_options(_Search, options, f"the workload {self.workload}")

    def verifier(self, options: Mapping[str, Any]) -> Workload:
        return make_options(PytorchWorkload, {**options, "verify": True}, f"the workload {self.workload}")

    def apis(self, options: Mapping[str, Any]) -> dict[str, Workload]:
        return {}

    def parse(self, text: str) -> TuningFile:
        validators, entries = [], []
        for line in text.split("\n")[:-1]:
            cells = line.split(",")
            if cells[0] == "Validator":
                validators.append(line)
            elif len(cells) >= 4:
                entries.append(Entry(f"{line}\n", _key(cells[0], cells[1]), cells[2]))
        version = ", ".join(sorted(" ".join(line.split(",")[1:]) for line in validators))
        return TuningFile("".join(f"{line}\n" for line in validators), version, entries)

    def deployment(self, file: str) -> dict[str, str]:
        return {_ENABLED: "1", _TUNING: "0", _FILENAME: file}

    def deploy_commands(self, file: str) -> list[str]:
        """PyTorch puts the device's number before the last dot. A node in CPX mode has 64 devices."""
        name = PurePath(self.file)
        variables = self.deployment(f'"$PWD"/tunableop/{name}').items()
        return [
            "mkdir -p tunableop",
            f"for n in $(seq 0 63); do cp {shlex.quote(file)} tunableop/{name.stem}$n{name.suffix}; done",
            f"export {' '.join(f'{variable}={value}' for variable, value in variables)}",
        ]

    def deploy_advice(self, tuning: Tuning) -> str:
        return (
            f"Each device reads a copy of its own. The file is for {tuning.library_version}. "
            "If one of these differs, PyTorch drops the whole file with a warning. Do not give it a smaller "
            "HIPBLASLT_WORKSPACE_SIZE than the tuning had: it skips, without a word, a GEMM that needs more."
        )


TUNABLEOP = TunableopTuner()


def _key(operator: str, signature: str) -> tuple[str, str]:
    """The GPU decides which kind of fp8 runs."""
    return operator.replace("fnuz", ""), signature
