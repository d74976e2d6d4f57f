"""Merge rocpd databases into the layout that AMD's merge writes."""

import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from os.path import realpath
from pathlib import Path, PurePath

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.inputs import require_databases
from airflow_rocprof.core.rocpd.sources import Source, by_version, cut, read_sources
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


def place_of(name: str, out_name: str) -> int | None:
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
        header[_USER_VERSION_AT] = (place_of(draft.name, out_name) or 0).to_bytes(4)
        file.seek(0)
        file.write(header)


def is_untouched(database: Path) -> bool:
    """Whether a merge wrote this file, and nothing has written to it since."""
    with database.open("rb") as file:
        header = file.read(sqlite.HEADER_BYTES)
    return all(header[field] == _APPLICATION_ID for field in (_APPLICATION_ID_AT, *_CHANGE_COUNTERS_AT))


def is_marked(header: bytes, name: str, out_name: str) -> bool:
    """Whether a merge to ``out_name`` wrote this file. A user's ``run_01.db`` is no part of ``run.db``."""
    place = int.from_bytes(header[_USER_VERSION_AT])
    return header[_APPLICATION_ID_AT] == _APPLICATION_ID and place == place_of(name, out_name)


def earlier_outputs(store: Store, out: Location) -> list[str]:
    """The names of the files that earlier merges to ``out`` have left beside it."""
    folder, out_name = parent_of(out), name_of(out)
    names = (name for name in store.list_names(folder) if place_of(name, out_name) is not None)
    headers = {name: store.read_start(join(folder, name), sqlite.HEADER_BYTES) for name in names}
    return [name for name, header in headers.items() if is_marked(header, name, out_name)]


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
        earlier = [local_out.with_name(name) for name in earlier_outputs(store, out)]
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
        sources, needed = _read_inputs(inputs, earlier, scratch)
        _check_one_version(sources)
        batches = cut(sources)
        targets = output_paths(out, len(batches))
        _check_output([out, *targets, *earlier], needed)
        drafts = [scratch / target.name for target in targets]
        with progress("Merging", sum(source.size for source in sources)) as advance:
            for batch, draft in zip(batches, drafts, strict=True):
                merge_sources(batch, draft, scrub=scrub, keep=settings.keep_env, advance=advance)
                mark(draft, out.name)
        _publish(drafts, targets, stale=set(earlier) - set(targets))
    return targets


def _read_inputs(
    inputs: Sequence[Path], earlier: list[Path], scratch: Path
) -> tuple[list[Source], list[Path]]:
    """The sources, and the files that must outlive the merge.

    A retry may find its earlier output in an input folder. That is expendable if the rest holds all of it.
    """
    ours = set(map(realpath, earlier))
    databases = sorted(require_databases(inputs), key=lambda path: realpath(path) in ours)
    sources = read_sources(databases, scratch)
    needed = [path for path in databases if realpath(path) not in ours]
    return sources, [*needed, *inputs, *(source.path for source in sources)]


def _check_output(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    protected = {_identity(file) for path in inputs if path.is_file() for file in (path, *sidecars(path))}
    for target in filter(Path.exists, targets):
        if not target.is_file():
            raise InputError(
                f"The output {location_of(target)} is a folder or a device. Name a file, such as merged.db."
            )
        if _identity(target) in protected:
            raise InputError(f"The output {location_of(target)} is also an input. Choose another name.")


def _identity(path: Path) -> tuple[int, int] | None:
    """Equal for all the names and links of one file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_one_version(sources: list[Source]) -> None:
    if len(versions := by_version(sources)) == 1:
        return
    lines = ["The inputs have different schema versions. Merge each version apart, or use 'package'."]
    for version, group in versions.items():
        lines += [f"Version {version}:", *(f"  {source.path}" for source in group)]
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
