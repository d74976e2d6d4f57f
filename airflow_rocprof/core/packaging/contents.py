"""All that a package will hold, read from wherever it lies now."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.model.kernel_file import KERNELS_FILE, read_kernel_file, write_kernel_file
from airflow_rocprof.core.model.manifest import (
    MANIFEST_FILE,
    PLAN_FOLDER,
    REPORT_FILE,
    Manifest,
    TaskFailure,
    builds_of,
)
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, write_measurements
from airflow_rocprof.core.model.plan import PLAN_FILE, BenchmarkInfo, Plan
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.packaging import tensile
from airflow_rocprof.core.packaging.copying import copy_files, files_to_keep
from airflow_rocprof.core.packaging.inputs import FoundInputs
from airflow_rocprof.core.packaging.shards import (
    Shard,
    apply_plan,
    read_shard,
    roster,
    shards_of_package,
    unused_name,
)
from airflow_rocprof.core.packaging.verify import require_intact
from airflow_rocprof.core.rocpd.index import INDEX_FILE
from airflow_rocprof.core.rocpd.kernel_times import kernel_times
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError

log = logging.getLogger(__name__)

_EARLIER_FOLDER = "earlier"


@dataclass
class Contents:
    databases: list[Path]
    shards: list[Shard]
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    benchmark: BenchmarkInfo | None = None
    comparison: Comparison | None = None
    failures: list[TaskFailure] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)
    """What to copy besides the shards' files, by its path in the package."""

    newer: list[Path] = field(default_factory=list)
    """The databases that an earlier move took a copy of, and left to their writers."""
    earlier_labels: dict[str, str] = field(default_factory=dict)
    """Those of the package that is being packaged again."""

    @property
    def labels(self) -> dict[str, str]:
        """Where the shards' builds differ in a label, it has all their values."""
        values: dict[str, dict[str, None]] = defaultdict(dict)
        for build in builds_of(shard.record for shard in self.shards):
            for name, value in build.labels.items():
                values[name][value] = None
        return {name: ", ".join(found) for name, found in values.items()} | self.earlier_labels

    @property
    def is_complete(self) -> bool:
        first = [shard for shard in self.shards if not shard.record.recheck]
        return not any(shard.record.failed or shard.missing for shard in first)

    def write(self, package: Path) -> None:
        """Write all but the databases."""
        copy_files(self.files, package)
        for shard in self.shards:
            copy_files({_place(shard, name): file for name, file in shard.files.items()}, package)
        rows = (row for shard in self.shards for row in shard.measurements)
        write_measurements(rows, package / MEASUREMENTS_FILE)
        if (package / tensile.DATA_FOLDER).is_dir() and not (package / tensile.LOGIC_CONFIG).exists():
            tensile.write_logic_config(package)

    def write_kernels(self, package: Path, databases: Sequence[Path], *, are_judged: bool) -> None:
        """A shard's own file also knows each kernel's command, build and round, which no database does.

        A sweep has far more kernels than shapes, so databases are read only if the kernels ``are_judged``.
        """
        first = [shard for shard in self.shards if not shard.record.recheck]
        with_file = [shard for shard in first if KERNELS_FILE in shard.files]
        try:
            if with_file and all(KERNELS_FILE in shard.files or shard.record.failed for shard in first):
                kernels = [
                    replace(row, shard=shard.record.name)
                    for shard in with_file
                    for row in read_kernel_file(shard.files[KERNELS_FILE].parent)
                ]
            else:
                kernels = kernel_times(databases) if are_judged else []
        except InputError as error:  # A schema that is too new for us must not cost the package.
            log.warning("The package has no %s: %s", KERNELS_FILE, error)
            return
        write_kernel_file(kernels, package)


def gather(
    found: FoundInputs, further: Sequence[Shard], plan_dir: Path | None, settings: Settings
) -> Contents:
    """The contents of a package of the inputs, of ``further`` shards and of the plan."""
    for package in found.packages:
        require_intact(package, settings)
    manifests = {package: read_document(Manifest, package / MANIFEST_FILE) for package in found.packages}
    shards = [*map(read_shard, found.shard_results), *further]
    inherited = [shard for entry in manifests.items() for shard in shards_of_package(*entry)]
    databases = [*found.databases, *(database for shard in further for database in shard.databases)]
    contents = Contents(databases, roster([*shards, *inherited]))
    taken = {file for shard in inherited for file in shard.files.values()}
    _inherit(contents, manifests, taken, alone=not shards and not plan_dir)
    if plan_dir:
        _add_plan(contents, plan_dir)
    if not contents.databases and not contents.shards:
        raise InputError("There is nothing to package: no database, no shard result and no plan.")
    return contents


def _inherit(contents: Contents, manifests: dict[Path, Manifest], taken: set[Path], *, alone: bool) -> None:
    """Take over the rest of earlier packages. There is room for one plan and one set of verdicts, so unless
    one package is ``alone`` in having measurements, each gets a folder."""
    measured = {package: manifest for package, manifest in manifests.items() if manifest.shards}
    files = {package: _other_files(package, taken) for package in manifests}
    if alone and len(measured or manifests) == 1:
        ((package, manifest),) = (measured or manifests).items()
        contents.files, contents.earlier_labels = files.pop(package), manifest.labels
        if measured:
            contents.created_at, contents.comparison = manifest.created_at, manifest.comparison
            contents.failures = manifest.failures
    for package, its_files in files.items():
        _set_aside(package, its_files, contents)
    benchmarks = [manifest.benchmark for manifest in measured.values()]
    if benchmarks and benchmarks.count(benchmarks[0]) == len(benchmarks):
        contents.benchmark = benchmarks[0]


def _other_files(package: Path, taken: set[Path]) -> dict[str, Path]:
    """The files of an earlier package that we neither write anew nor take with its shards."""
    return {
        name: file
        for name, file in files_to_keep(package).items()
        if file not in taken
        and name not in (INDEX_FILE, MANIFEST_FILE, MEASUREMENTS_FILE, KERNELS_FILE, REPORT_FILE)
    }


def _set_aside(package: Path, files: dict[str, Path], contents: Contents) -> None:
    taken = {"/".join(name.split("/")[:2]) for name in contents.files}
    folder = unused_name(f"{_EARLIER_FOLDER}/{package.resolve().stem}", taken)
    contents.files |= {f"{folder}/{name}": file for name, file in files.items()}
    contents.files[f"{folder}/{MANIFEST_FILE}"] = package / MANIFEST_FILE


def _add_plan(contents: Contents, plan_dir: Path) -> None:
    plan = read_document(Plan, plan_dir / PLAN_FILE)
    contents.benchmark = plan.benchmark
    contents.shards = apply_plan(contents.shards, plan, plan_dir)
    for name in (PLAN_FILE, *(shard.file for shard in plan.shards)):
        contents.files[f"{PLAN_FOLDER}/{Path(name).name}"] = plan_dir / name


def _place(shard: Shard, name: str) -> str:
    gathered = not shard.record.recheck and tensile.gathered_name(shard.record.name, name, shard.files)
    return gathered or f"{shard.record.folder}/{name}"
