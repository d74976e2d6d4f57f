"""A package's databases: merged, copied as they are, or only listed."""

import logging
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from airflow_rocprof.core.packaging.batches import Batch, plan_batches
from airflow_rocprof.core.packaging.verify import shows_optiq
from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.rocpd.layout import PROCESSES
from airflow_rocprof.core.rocpd.outputs import is_untouched, mark, output_paths
from airflow_rocprof.core.rocpd.scrub import scrubbed_environments
from airflow_rocprof.core.rocpd.sources import Source, by_version, read_sources
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.progress import progress

log = logging.getLogger(__name__)

_NAME = "merged.db"


def add_databases(
    files: Sequence[Path],
    package: Path,
    scratch: Path,
    *,
    limit: int,
    keep: Sequence[str] | None,
    newer: Sequence[Path],
) -> dict[str, Path]:
    """Write the databases, and return them by name. ``keep`` extends the allow-list, and None keeps all."""
    sources = read_sources(files, scratch, newer)
    _warn_of_versions(sources)
    batches = plan_batches(sources, limit)
    targets = output_paths(package / _NAME, len(batches))
    with progress("Writing the databases", sum(source.size for source in sources)) as advance:
        for batch, target in zip(batches, targets, strict=True):
            if _is_ready(batch, keep):
                _check_pages(batch[0])
                shutil.copyfile(batch[0].settled, target)
                advance(batch[0].size)
            else:
                draft = scratch / target.name
                merge_sources(batch, draft, scrub=keep is not None, keep=keep or (), advance=advance)
                mark(draft, _NAME)
                shutil.move(draft, target)
    return {target.name: target for target in targets}


def list_databases(files: Sequence[Path], out: Path, scratch: Path) -> dict[str, Path]:
    """For an index-only package at ``out``: what to read for each database, by its path from there."""
    # A merged file goes before the files that it was made from, which then count as repeats.
    sources = read_sources(
        sorted(files, key=lambda file: -file.stat().st_size if file.exists() else 0), scratch
    )
    _warn_of_versions(sources)
    listed = {}
    for source in sorted(sources, key=lambda source: source.path):
        name = os.path.relpath(source.path.resolve(), out.resolve())
        if not _is_whole(source):
            raise InputError(
                f"{source.path} has some profiles of another input, so it cannot be only listed."
            )
        if not name.isprintable():
            raise InputError(f"{name!a} is a name that an index cannot hold. Rename the file, or copy it in.")
        if re.search(r"[*?\[']", name):
            log.warning("AMD's Python reader cannot open %s under that name. Copy it in, or rename it.", name)
        _check_pages(source)
        listed[name] = source.settled
    return listed


def _warn_of_versions(sources: Sequence[Source]) -> None:
    if len(versions := by_version(sources)) > 1:
        log.warning(
            "Warning: the inputs have the schema versions %s, which cannot share a database. "
            "AMD's tools read one version at a time, so give them the package's databases one by one.",
            " and ".join(versions),
        )


def _check_pages(source: Source) -> None:
    """The full check takes as long as a rebuild, so a file that we have just built gets a lighter one."""
    if not is_untouched(source.settled):
        check_database(source.path)
        return
    with source.connect() as connection:
        connection.execute("PRAGMA cell_size_check = ON")
        for partition in source.partitions:
            for base in partition.tables:
                connection.execute(f"SELECT count(*) FROM {partition.table(base)} NOT INDEXED").fetchone()


def _is_whole(source: Source) -> bool:
    return source.size == source.settled.stat().st_size


def _is_ready(batch: Batch, keep: Sequence[str] | None) -> bool:
    """Whether the batch is one file that can go in as it is."""
    source = batch[0]
    if len(batch) > 1 or not _is_whole(source) or shows_optiq(source.settled):
        return False
    # Any other file may hold, in its free space, values that its rows no longer show.
    return keep is None or (is_untouched(source.settled) and _has_only_allowed(source, keep))


def _has_only_allowed(source: Source, keep: Sequence[str]) -> bool:
    with source.connect() as connection:
        for partition in source.partitions:
            query = f"SELECT environment FROM {partition.table(PROCESSES)} WHERE rowid = ?"
            for scrubbed, rowid in scrubbed_environments(connection, PROCESSES + partition.uuid, keep):
                if connection.execute(query, (rowid,)).fetchone() != (scrubbed,):
                    return False
    return True
