"""One group of a shard: what Tensile compiled for it, how its client runs, and what that left.

Tensile starts once for each group. That keeps apart the results of problems that share a type name, and a
group that cannot be built does not cost the others.
"""

import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from airflow_rocprof.core.benchmarks.tensile.config import Group, TensileConfig
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import how_it_ended
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import WorkloadOutput
from airflow_rocprof.core.workloads.tensile.config import is_on
from airflow_rocprof.core.workloads.tensile.results import fastest, read_rows, rows_by_shape, stem_for_logic

DATA_FOLDER = "2_BenchmarkData"

_RECORD = "compiled.json"
_OF_ONE_PROBLEM = re.compile(r"[\w-]+-(strides|zero-pads)=")

BUILT_CLIENT = "client/tensile_client"
"""In the build folder, when the settings name no client."""


class CompiledGroup(msgspec.Struct, frozen=True):
    origin: str
    """Where the folder was when Tensile wrote the client's parameters, which name it."""
    sizes: str
    """Digest of the sizes that those parameters list."""
    calls: list[list[str]]
    """The client's arguments, which start with ``--config-file`` and its path."""
    stem: str
    """Of the results in the data folder."""

    @classmethod
    def note(cls, output: Path, sizes: str) -> bool:
        """Record what Tensile has just left. False if it never got as far as its client."""
        notes, tables = sorted(output.rglob("*.call")), sorted((output / DATA_FOLDER).glob("*.csv"))
        if not notes or not tables:
            return False
        compiled = cls(str(output), sizes, [note.read_text().splitlines() for note in notes], tables[0].stem)
        for note in notes:
            note.unlink()
        (output / _RECORD).write_bytes(msgspec.json.encode(compiled))
        return True

    @classmethod
    def read(cls, output: Path) -> Self:
        return msgspec.json.decode((output / _RECORD).read_bytes(), type=cls)

    def parameters(self, call: list[str], output: Path) -> list[str]:
        """The lines of a call's config file, for the folder at its present place."""
        file = Path(call[1].replace(self.origin, str(output)))
        # The path leads through a folder that may have been empty, and so be gone.
        return file.resolve().read_text().replace(self.origin, str(output)).splitlines()


def only_sizes(parameters: list[str], sizes: Collection[tuple[int, ...]]) -> list[str]:
    """The client's parameters without the other problems. Strides follow the size that they belong to."""
    wanted = {f"problem-size={','.join(map(str, size))}" for size in sizes}
    kept, keeping = [], True
    for line in parameters:
        if line.startswith("problem-size="):
            keeping = line in wanted
        elif not _OF_ONE_PROBLEM.match(line):
            keeping = True
        if keeping:
            kept.append(line)
    return kept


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
    def statuses(self) -> list[int]:
        """Of the client's commands that have run to their end."""
        return list(map(int, self._journal.read_text().split())) if self._journal.exists() else []

    def note_status(self, status: int) -> None:
        with self._journal.open("a") as journal:
            print(status, file=journal)

    def note_not_compiled(self, ending: str) -> None:
        self.output.with_suffix(".failed").write_text(f"Tensile {ending} on {self._where}.")

    def client_commands(self) -> list[Command]:
        compiled, tools = CompiledGroup.read(self.output), self.job.tools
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

    def timed_shapes(self) -> Collection[Shape]:
        """Those for which the client has written a row so far."""
        return rows_by_shape(self.group, read_rows(self._table)) if self._table.exists() else ()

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
    def _journal(self) -> Path:
        return self.job.work_dir / f"{self.name}.journal"

    @property
    def _table(self) -> Path:
        """Where the client writes. It is in the watched folder, so its growth resets the silence timeout."""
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
        if not self._table.exists():
            return []
        compiled = CompiledGroup.read(self.output)
        finished = self.statuses and min(self.statuses) >= 0 and any_has_rows([self._table])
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
        for status in self.statuses:
            # The client's status also counts the kernels that failed validation, which a sweep may have.
            if status < 0 or (status and not has_invalid_kernels):
                return f"Tensile's client {how_it_ended(status)} on {self._where}."
            if status and exit_on_fails:
                return f"Kernels failed validation on {self._where}. ExitOnFails: 0 would allow that."
        return ""
