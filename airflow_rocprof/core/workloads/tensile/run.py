"""One run of Tensile, on one group of a shard.

A run for each group keeps apart the results of problems that share a type name, and a group that cannot
be built does not cost the others.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.benchmarks.tensile.config import Group
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.process.steps import read_journal
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import WorkloadOutput
from airflow_rocprof.core.workloads.tensile.matching import rows_by_shape
from airflow_rocprof.core.workloads.tensile.results import fastest, read_rows

_DATA_FOLDER = "2_BenchmarkData"


@dataclass(frozen=True)
class Run:
    group: Group
    job: Job
    """With work and profile folders of its own."""

    @property
    def name(self) -> str:
        return self.job.work_dir.name

    @property
    def output(self) -> Path:
        return self.job.work_dir / "output"

    @property
    def journal(self) -> Path:
        return self.job.work_dir / "tensile.journal"

    @property
    def client_journal(self) -> Path:
        return self.job.work_dir / "client.journal"

    def collect(self) -> WorkloadOutput:
        try:
            rows = [row for table in self._keep_results() for row in read_rows(table)]
        except RocprofError as error:
            return WorkloadOutput(failure=str(error))
        by_shape = rows_by_shape(self.group, rows)
        failure = self._failure(any(row.failed() for row in rows))
        output = WorkloadOutput(compile_seconds=self._compile_seconds(), failure=failure)
        for shape in dict.fromkeys(size.shape for size in self.group.sizes):
            if shape not in by_shape:
                output.reasons[shape] = "Tensile left no result for it."
            elif best := fastest(by_shape[shape]):
                kernel, times = best
                index = next(row.kernels.index(kernel) for row in by_shape[shape] if kernel in row.kernels)
                output.measurements.extend(
                    Measurement(shape, ns, kernel, solution=str(index)) for ns in times
                )
            elif any(row.failed() for row in by_shape[shape]):
                output.reasons[shape] = "Every kernel that ran it failed validation."
            else:
                output.reasons[shape] = "No kernel has a valid time for it."
        return output

    def _keep_results(self) -> list[Path]:
        """Copy the results out of the build folder. Those that would stop the logic step are set apart."""
        finished = sorted((self.output / _DATA_FOLDER).glob("*.csv"))
        tables = finished or sorted(self.output.glob("1_BenchmarkProblems/*/Data/*Final.csv"))
        for table in tables:
            folder = self.job.out_dir / (_DATA_FOLDER if finished and any_has_rows([table]) else "unfinished")
            folder.mkdir(exist_ok=True)
            for file in filter(Path.exists, map(table.with_suffix, (".csv", ".yaml", ".gsp"))):
                shutil.copyfile(file, folder / f"{self.name}_{file.name}")
        return tables

    def _failure(self, has_invalid_kernels: bool) -> str:
        where = f"problem {self.group.problem}, group {self.group.index}"
        for ending in read_journal(self.client_journal):
            # The client's status also counts the kernels that failed validation, which a sweep may have.
            if ending.status < 0 or (ending.status and not has_invalid_kernels):
                return f"Tensile's client {ending} on {where}."
        return next((f"Tensile {end} on {where}." for end in read_journal(self.journal) if end.status), "")

    def _compile_seconds(self) -> float | None:
        """The time for which the GPU stood idle."""
        if not (endings := read_journal(self.journal)):
            return None
        if clients := read_journal(self.client_journal):
            return endings[0].seconds - sum(client.seconds for client in clients)
        # With a client of its own making, we see only when Tensile wrote that client's parameters.
        written = [file.stat().st_mtime for file in self.output.glob("1_*/*/*/source/ClientParameters.ini")]
        return max(0.0, max(written) - endings[0].started) if written else None
