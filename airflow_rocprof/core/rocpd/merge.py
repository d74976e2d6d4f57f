"""Merge rocpd databases into the layout that AMD's merge writes."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from os.path import realpath
from pathlib import Path

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.inputs import require_databases
from airflow_rocprof.core.rocpd.outputs import earlier_outputs, mark, output_paths
from airflow_rocprof.core.rocpd.sources import Source, by_version, cut, read_sources
from airflow_rocprof.core.rocpd.sqlite import sidecars
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder, staged
from airflow_rocprof.core.util.locations import Inputs, Location, flatten, join, parent_of
from airflow_rocprof.core.util.progress import progress
from airflow_rocprof.core.util.store import LOCAL, Store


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
            raise InputError(f"The output {target} is a folder or a device. Name a file, such as merged.db.")
        if _identity(target) in protected:
            raise InputError(f"The output {target} is also an input. Choose another name.")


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
