"""What a user's inputs hold: databases, shard results, and packages of ours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.model.shard_result import is_shard_result
from airflow_rocprof.core.package.files import is_our_package
from airflow_rocprof.core.rocpd.inputs import INDEX_FILE, expand, find_databases
from airflow_rocprof.core.runs.shards import StoredPlan
from airflow_rocprof.core.util.files import STAGING_PREFIX


@dataclass(frozen=True)
class FoundInputs:
    databases: list[Path]
    """All of them, also those of the folders below."""
    shard_results: list[Path]
    packages: list[Path]
    other_indexes: list[Path]
    """Of the packages that other tools wrote."""


def sort_inputs(inputs: Sequence[str | Path], without: Path | None = None) -> FoundInputs:
    """``without`` is a folder to pass over."""

    def is_wanted(path: Path) -> bool:
        return not without or not Path(realpath(path)).is_relative_to(without.resolve())

    databases = list(filter(is_wanted, find_databases(inputs)))
    seen: set[Path] = set()
    found = (folder for given in inputs for path in expand(given) for folder in _described(path, seen))
    folders = list(filter(is_wanted, found))
    packages = list(filter(is_our_package, folders))
    results = list(filter(is_shard_result, folders))
    others = [folder / INDEX_FILE for folder in set(folders) - {*packages, *results}]
    return FoundInputs(databases, results, packages, others)


def without_stale_results(found: FoundInputs, plan_dir: Path) -> FoundInputs:
    """Less the results, with their databases, that are of another split's shards."""
    results = StoredPlan(plan_dir).without_stale(found.shard_results)
    stale = {folder.resolve() for folder in found.shard_results if folder not in results}
    databases = [path for path in found.databases if stale.isdisjoint(path.resolve().parents)]
    return replace(found, databases=databases, shard_results=results)


def _described(path: Path, seen: set[Path]) -> Iterator[Path]:
    """The folders at or below ``path`` that say themselves what they hold."""
    folder = path.parent if path.name == INDEX_FILE and _is_package(path.parent) else path
    if not folder.is_dir() or folder.name.startswith(STAGING_PREFIX) or folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if _is_package(folder) or is_shard_result(folder):
        yield folder
        return
    for child in sorted(filter(Path.is_dir, folder.iterdir())):
        yield from _described(child, seen)


def _is_package(folder: Path) -> bool:
    return is_our_package(folder) or (folder.suffix == PACKAGE_SUFFIX and (folder / INDEX_FILE).is_file())
