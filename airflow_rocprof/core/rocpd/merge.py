"""Merge rocpd databases into the layout that AMD's merge writes."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from os.path import realpath
from pathlib import Path, PurePath

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.inputs import require_databases
from airflow_rocprof.core.rocpd.sources import DatabaseSource, by_version, cut, read_sources
from airflow_rocprof.core.rocpd.sqlite import sidecars
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder, staged
from airflow_rocprof.core.util.locations import (
    Inputs,
    Location,
    flatten,
    join,
    location_of,
    name_of,
    parent_of,
)
from airflow_rocprof.core.util.store import LOCAL, Store
from airflow_rocprof.core.util.terminal import progress

# Two header fields that SQLite leaves to applications. The second holds a numbered file's place, from 1.
_APPLICATION_ID = b"afrp"
_APPLICATION_ID_AT = slice(68, 72)
_USER_VERSION_AT = slice(60, 64)
# SQLite's count of changes, which it stores twice. It may start anywhere, and each later write moves it on.
_CHANGE_COUNTERS_AT = slice(24, 28), slice(92, 96)


def output_paths(out: Path, count: int) -> list[Path]:
    return [out] if count == 1 else [out.with_stem(f"{out.stem}_{number:02}") for number in range(count)]


def _place_of(name: str, out_name: str) -> int | None:
    """0 for the output's own name, 1 for its first numbered file, and so on. None for any other name."""
    if name == out_name:
        return 0
    out = PurePath(out_name)
    numbered = re.fullmatch(rf"{re.escape(out.stem)}_([0-9]{{2,}}){re.escape(out.suffix)}", name)
    return int(numbered[1]) + 1 if numbered else None


def mark(draft: Path, out_name: str) -> None:
    with draft.open("r+b") as file:
        header = bytearray(file.read(sqlite.HEADER_BYTES))
        for field in (_APPLICATION_ID_AT, *_CHANGE_COUNTERS_AT):
            header[field] = _APPLICATION_ID
        header[_USER_VERSION_AT] = (_place_of(draft.name, out_name) or 0).to_bytes(4)
        file.seek(0)
        file.write(header)


def is_untouched(database: Path) -> bool:
    """Whether a merge wrote this file, and nothing has written to it since."""
    with database.open("rb") as file:
        header = file.read(sqlite.HEADER_BYTES)
    return all(header[field] == _APPLICATION_ID for field in (_APPLICATION_ID_AT, *_CHANGE_COUNTERS_AT))


def _earlier_outputs(store: Store, out: Location) -> Iterator[str]:
    """The names of the files that earlier merges to ``out`` have left. A user's ``run_01.db`` has no mark."""
    folder = parent_of(out)
    for name in store.list_names(folder):
        if (place := _place_of(name, name_of(out))) is not None:
            header = store.read_start(join(folder, name), sqlite.HEADER_BYTES)
            is_marked = header[_APPLICATION_ID_AT] == _APPLICATION_ID
            if is_marked and int.from_bytes(header[_USER_VERSION_AT]) == place:
                yield name


def merge(
    inputs: Inputs,
    out: Location,
    *,
    settings: Settings | None = None,
    scrub: bool = True,
    store: Store = LOCAL,
) -> list[Path]:
    """Write ``out``, or numbered files beside it above 256 partitions, and return their local paths."""
    local_out, folder = store.place(out), parent_of(out)
    with store.exclusive(out):
        earlier = [local_out.with_name(name) for name in _earlier_outputs(store, out)]
        store.fetch_inputs(inputs)
        named = [store.place(location) for location in flatten(inputs)]
        written = _merge_locally(named, local_out, earlier, settings or Settings(), scrub)
        for file in written:
            store.publish(file, join(folder, file.name))
        store.remove(folder, [file.name for file in earlier if file not in written])
    return written


def _merge_locally(
    inputs: Sequence[Path], out: Path, earlier: list[Path], settings: Settings, scrub: bool
) -> list[Path]:
    _check_output([out], inputs)
    with scratch_folder(settings.scratch_root) as scratch:
        # A retry may find its earlier output in an input folder. That is read last, and is a source only if
        # it holds something that the rest does not.
        ours = set(map(realpath, earlier))
        databases = sorted(require_databases(inputs), key=lambda path: realpath(path) in ours)
        sources = read_sources(databases, scratch)
        _check_one_version(sources)
        batches = cut(sources)
        targets = output_paths(out, len(batches))
        others = [path for path in databases if realpath(path) not in ours]
        _check_output([out, *targets, *earlier], [*inputs, *others, *(source.path for source in sources)])
        drafts = [scratch / target.name for target in targets]
        with progress("Merging", sum(source.size for source in sources)) as advance:
            for batch, draft in zip(batches, drafts, strict=True):
                merge_sources(batch, draft, settings.keep_env if scrub else None, advance)
                mark(draft, out.name)
        _publish(drafts, targets, stale=set(earlier) - set(targets))
    return targets


def _check_output(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    files = [file for path in inputs if path.is_file() for file in (path, *sidecars(path)) if file.exists()]
    protected = set(map(_identity, files))
    for target in filter(Path.exists, targets):
        if not target.is_file():
            raise InputError(
                f"The output {location_of(target)} is a folder or a device. Name a file, such as merged.db."
            )
        if _identity(target) in protected:
            raise InputError(f"The output {location_of(target)} is also an input. Choose another name.")


def _identity(path: Path) -> tuple[int, int]:
    """Equal for all the names and links of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_one_version(sources: list[DatabaseSource]) -> None:
    if len(versions := by_version(sources)) == 1:
        return
    lines = ["The inputs have different schema versions. Merge each version apart, or use 'package'."]
    for version, group in versions.items():
        lines += [f"Version {version}:", *(f"  {location_of(source.path)}" for source in group)]
    raise InputError("\n".join(lines))


def _publish(drafts: list[Path], targets: list[Path], stale: set[Path]) -> None:
    # All are staged before any is renamed, so a full disk leaves the earlier result as it was.
    with ExitStack() as renames:
        for draft, target in zip(drafts, targets, strict=True):
            shutil.move(draft, renames.enter_context(staged(target)))
        # SQLite would play an old file's journal into the new one.
        for path in (*targets, *stale):
            for journal in sidecars(path.resolve()):
                journal.unlink(missing_ok=True)
