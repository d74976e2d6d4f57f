"""One group of a shard: where it is compiled, how its client runs, and what that left.

A start of Tensile for each group keeps apart the results of problems that share a type name, and a group
that cannot be built does not cost the others.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.benchmarks.tensile.config import Group, TensileConfig
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.steps import read_journal
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import WorkloadOutput
from airflow_rocprof.core.workloads.tensile.compiled import DATA_FOLDER, CompiledGroup, only_sizes
from airflow_rocprof.core.workloads.tensile.config import is_on
from airflow_rocprof.core.workloads.tensile.matching import rows_by_shape
from airflow_rocprof.core.workloads.tensile.results import fastest, read_rows, stem_for_logic

BUILT_CLIENT = "client/tensile_client"
"""In the build folder, when the settings name no client."""


@dataclass(frozen=True)
class GroupRun:
    number: int
    group: Group
    job: Job

    @property
    def name(self) -> str:
        return f"{self.number:03}"

    @property
    def config_file(self) -> Path:
        return self._build_dir / f"config_{self.name}.yaml"

    @property
    def output(self) -> Path:
        """Tensile's output folder. Turns only read it."""
        return self._build_dir / f"group_{self.name}"

    @property
    def journal(self) -> Path:
        return self.job.work_dir / f"{self.name}.journal"

    def note_not_compiled(self, ending: str) -> None:
        self.output.with_suffix(".failed").write_text(f"Tensile {ending} on {self._where}.")

    def client_commands(self) -> list[Command]:
        compiled, tools = CompiledGroup.read(self.output), self.job.tools
        assert compiled is not None
        client = tools.find(tools.settings.tensile_client) if tools.settings.tensile_client else None
        job, commands = self.job.part(self.number), []
        for call in compiled.calls:
            file = job.work_dir / Path(call[1]).name
            results = self._table.with_suffix(".gsp") if "Granularity" in file.name else self._table
            lines = self._of_wanted_sizes(compiled.parameters(call, self.output))
            others = [line for line in lines if not line.startswith("results-file=")]
            file.write_text("\n".join([*others, f"results-file={results}", ""]))
            argv = [client or str(self._build_dir / BUILT_CLIENT), call[0], str(file), *call[2:]]
            commands.append(job.wrap(Command(argv)))
        self._table.parent.mkdir(exist_ok=True)
        return commands

    def collect(self, config: TensileConfig) -> WorkloadOutput:
        if self.config_file.exists():
            shutil.copy(self.config_file, self.job.out_dir)
        if (note := self.output.with_suffix(".failed")).exists():
            reasons = {size.shape: "Its group could not be compiled." for size in self.group.sizes}
            return WorkloadOutput(reasons=reasons, failure=note.read_text(), not_compiled=True)
        try:
            rows = [row for table in self._keep_results() for row in read_rows(table)]
        except RocprofError as error:
            return WorkloadOutput(failure=str(error))
        by_shape = rows_by_shape(self.group, rows)
        exit_on_fails, validated = is_on(config, "ExitOnFails"), is_on(config, "NumElementsToValidate")
        output = WorkloadOutput(failure=self._failure(any(row.failed() for row in rows), exit_on_fails))
        for shape in dict.fromkeys(size.shape for size in self.group.sizes):
            if shape not in by_shape:
                output.reasons[shape] = "Tensile left no result for it."
            elif best := fastest(by_shape[shape]):
                kernel, times = best
                index = next(row.kernels.index(kernel) for row in by_shape[shape] if kernel in row.kernels)
                output.measurements.extend(
                    Measurement(shape, ns, kernel, solution=str(index), validated=validated) for ns in times
                )
            elif any(row.failed() for row in by_shape[shape]):
                output.reasons[shape] = "Every kernel that ran it failed validation."
            else:
                output.reasons[shape] = "No kernel has a valid time for it."
        return output

    @property
    def _build_dir(self) -> Path:
        assert self.job.build_dir is not None
        return self.job.build_dir

    @property
    def _table(self) -> Path:
        """Where the client writes. It is in the kept folder, whose growth shows that the client lives."""
        return self.job.out_dir / "unfinished" / f"{self.name}.csv"

    @property
    def _where(self) -> str:
        return f"problem {self.group.problem}, group {self.group.index}"

    def _of_wanted_sizes(self, parameters: list[str]) -> list[str]:
        """A group runs whole where its rows are told apart by their order, or are one launch."""
        group, shapes = self.group, self.job.shapes
        known = group.kind.rank is not None and all(size.values for size in group.sizes)
        if shapes is None or not known or group.is_one_launch:
            return parameters
        wanted = {size.values[: group.kind.rank] for size in group.sizes if size.shape in shapes}
        return only_sizes(parameters, wanted)

    def _keep_results(self) -> list[Path]:
        """Give the results Tensile's name and its list of kernels. Unfinished ones stay apart."""
        if not self._table.exists() or not (compiled := CompiledGroup.read(self.output)):
            return []
        endings = read_journal(self.journal)
        finished = endings and all(end.status >= 0 for end in endings) and any_has_rows([self._table])
        folder = self.job.out_dir / DATA_FOLDER if finished else self._table.parent
        folder.mkdir(exist_ok=True)
        stem = f"{self.name}_{stem_for_logic(compiled.stem, self._table)}"
        shutil.copyfile(self.output / DATA_FOLDER / f"{compiled.stem}.yaml", folder / f"{stem}.yaml")
        for file in filter(Path.exists, (self._table, self._table.with_suffix(".gsp"))):
            file.rename(folder / f"{stem}{file.suffix}")
        if not any(self._table.parent.iterdir()):
            self._table.parent.rmdir()
        return [folder / f"{stem}.csv"]

    def _failure(self, has_invalid_kernels: bool, exit_on_fails: bool) -> str:
        for ending in read_journal(self.journal):
            # The client's status also counts the kernels that failed validation, which a sweep may have.
            if ending.status < 0 or (ending.status and not has_invalid_kernels):
                return f"Tensile's client {ending} on {self._where}."
            if ending.status and exit_on_fails:
                return f"Kernels failed validation on {self._where}. ExitOnFails: 0 would allow that."
        return ""
