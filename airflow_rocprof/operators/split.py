from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseOperator, Context, conf

from airflow_rocprof._storage import (
    Location,
    Workspace,
    absolute,
    join,
    list_names,
    local_path,
    name_of,
    remove,
)
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.benchmarks.options import DEFAULT_COMPILE_SECONDS, SplitOptions
from airflow_rocprof.core.benchmarks.plan import Plan
from airflow_rocprof.core.benchmarks.plan_text import describe_plan
from airflow_rocprof.core.benchmarks.shard_folder import LocalFolder, install
from airflow_rocprof.core.benchmarks.split import Timings, name_inside, plan_split
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE


class BenchmarkSplitOperator(BaseOperator):
    """Split a benchmark into shards, and return their locations, the longest first, as a list to map over.

    Give exactly one of ``shards``, ``devices`` and ``sizes_per_shard``. Locations are local paths or
    object-store URIs.

    :param benchmark: A Tensile config, a hipBLASLt or rocBLAS log, or a CSV of m, n and k. (templated)
    :param out: The folder for the shards and ``plan.json``. An older split in it is replaced. (templated)
    :param shards: At most this many balanced shards. (templated)
    :param devices: One balanced shard for each of these GPUs, such as ``"0,2,5"``, named after it and with
        its ``Device`` set. (templated)
    :param sizes_per_shard: One problem and group per shard, with at most this many sizes. (templated)
    :param timings: A package or a CSV of measurements to estimate from. One that cannot be read is passed
        over with a warning, since only the balance depends on it. (templated)
    :param compile_seconds: What compiling one kernel costs in each shard that has it. 0 ignores it.
        (templated)
    :param split_kernels: Also cut groups along their fork parameters. Kernels are then compared across cards.
        (templated)
    :param single_kernel: Plan for a workload that runs each distinct shape on one kernel and compiles
        nothing, as ``gemm`` and the bench tools do. (templated)
    :param name: The benchmark's name, with which the shards' names start. By default its file's stem.
        (templated)
    :param separator: What follows the name in a shard's name.
    :param number_format: The format of a shard's number, such as ``"04"`` or ``"d"``.
    """

    template_fields: Sequence[str] = (
        "benchmark",
        "out",
        "shards",
        "devices",
        "sizes_per_shard",
        "timings",
        "compile_seconds",
        "split_kernels",
        "single_kernel",
        "name",
    )

    def __init__(
        self,
        *,
        benchmark: Location,
        out: Location,
        shards: int | str | None = None,
        devices: str | Sequence[int] | None = None,
        sizes_per_shard: int | str | None = None,
        timings: Location | None = None,
        compile_seconds: float | str = DEFAULT_COMPILE_SECONDS,
        split_kernels: bool | str = False,
        single_kernel: bool | str = False,
        name: str | None = None,
        separator: str = "_",
        number_format: str = "02",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.benchmark = benchmark
        self.out = out
        self.shards = shards
        self.devices = devices
        self.sizes_per_shard = sizes_per_shard
        self.timings = timings
        self.compile_seconds = compile_seconds
        self.split_kernels = split_kernels
        self.single_kernel = single_kernel
        self.name = name
        self.separator = separator
        self.number_format = number_format

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            given = {name: getattr(self, name) for name in SplitOptions.__struct_fields__}
            options = SplitOptions.from_text(**given)
            benchmark = workspace.fetch(self.benchmark)
            plan, files = plan_split(benchmark, options, self._read_timings(workspace))
            _check_map_length(plan, options)
            if local := local_path(self.out):
                install(plan, files, LocalFolder(local), keep=name_inside(benchmark, local))
            else:
                is_inside = join(self.out, benchmark.name) == str(self.benchmark)
                folder = _StoreFolder(workspace, str(self.out))
                install(plan, files, folder, keep=benchmark.name if is_inside else None)
            self.log.info("Split %s into %s:\n%s", self.benchmark, self.out, describe_plan(plan))
            return [absolute(join(self.out, shard.file)) for shard in plan.shards]

    def _read_timings(self, workspace: Workspace) -> Timings | None:
        if not self.timings:
            return None
        try:
            timings = Timings.read(workspace.fetch(self.timings, only=lambda name: name == MEASUREMENTS_FILE))
        except InputError as error:
            self.log.warning("Splitting without the timings of %s: %s", self.timings, error)
            return None
        return timings._replace(name=name_of(self.timings))


def _check_map_length(plan: Plan, options: SplitOptions) -> None:
    limit = conf.getint("core", "max_map_length", fallback=1024)
    if len(plan.shards) > limit:
        fix = "Raise sizes_per_shard" if options.sizes_per_shard else "Ask for fewer shards"
        raise InputError(
            f"The plan has {len(plan.shards)} shards, and Airflow maps over at most {limit}. {fix}, or raise "
            "[core] max_map_length (AIRFLOW__CORE__MAX_MAP_LENGTH)."
        )


@dataclass(frozen=True)
class _StoreFolder:
    """The ``Folder`` of a split in an object store."""

    workspace: Workspace
    uri: str

    def __str__(self) -> str:
        return self.uri.rstrip("/")

    def names(self) -> Collection[str]:
        return list_names(self.uri)

    def read(self, name: str) -> bytes:
        copy = self.workspace.fetch(join(self.uri, name), only=lambda inner: False)
        return copy.read_bytes() if copy.is_file() else b""

    def write(self, files: Mapping[str, bytes]) -> None:
        draft = self.workspace.draft(self.uri)
        LocalFolder(draft).write(files)
        self.workspace.publish(draft, self.uri, replace_folder=False)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            remove(join(self.uri, name))
