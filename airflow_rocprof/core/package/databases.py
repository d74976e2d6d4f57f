"""A package's databases: merged in balanced batches, copied as they are, or only listed."""

import logging
import math
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from airflow_rocprof.core.package.verify import shows_optiq
from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.rocpd.layout import PROCESSES
from airflow_rocprof.core.rocpd.merge import is_untouched, mark, output_paths
from airflow_rocprof.core.rocpd.scrub import scrubbed_processes
from airflow_rocprof.core.rocpd.sources import MAX_PARTITIONS, DatabaseSource, by_version, read_sources
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.terminal import progress

log = logging.getLogger(__name__)

Batch = list[DatabaseSource]

_NAME = "merged.db"


def plan_batches(sources: Sequence[DatabaseSource], limit: int) -> list[Batch]:
    """At most ``limit`` batches of similar size, unless schema versions or the partition cap need more."""
    groups = list(by_version(sources).values())
    counts = [math.ceil(_partitions(group) / MAX_PARTITIONS) for group in groups]
    if max(counts, default=0) > 1 and sum(counts) > limit:
        log.info("A database holds at most %d profiles, so the package gets %d.", MAX_PARTITIONS, sum(counts))
    while sum(counts) < limit:
        if not (divisible := [place for place, group in enumerate(groups) if counts[place] < len(group)]):
            break
        counts[max(divisible, key=lambda place: _size(groups[place]) / counts[place])] += 1
    return [batch for group, count in zip(groups, counts, strict=True) for batch in _balance(group, count)]


def _balance(sources: Sequence[DatabaseSource], count: int) -> list[Batch]:
    """Largest first, each into the lightest batch with room. A file is divided only if it fits in none."""
    batches: list[Batch] = [[] for _ in range(count)]
    sizes, rooms = [0] * count, [MAX_PARTITIONS] * count
    for source in sorted(sources, key=lambda source: -source.size):
        left = source.partitions
        while left:
            fitting = [place for place in range(count) if rooms[place] >= len(left)]
            place = min(fitting, key=sizes.__getitem__) if fitting else rooms.index(max(rooms))
            piece = source.only(left[: rooms[place]], extra_tables=left is source.partitions)
            batches[place].append(piece)
            sizes[place] += piece.size
            rooms[place] -= len(piece.partitions)
            left = left[len(piece.partitions) :]
    order = {source.path: place for place, source in enumerate(sources)}
    return [sorted(batch, key=lambda source: order[source.path]) for batch in batches]


def _partitions(sources: Sequence[DatabaseSource]) -> int:
    return sum(len(source.partitions) for source in sources)


def _size(sources: Sequence[DatabaseSource]) -> int:
    return sum(source.size for source in sources)


def add_databases(
    sources: Sequence[DatabaseSource], package: Path, scratch: Path, *, limit: int, keep: Sequence[str] | None
) -> dict[str, Path]:
    """Write the databases, and return them by name. ``keep`` extends the allow-list, and None keeps all."""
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
                merge_sources(batch, draft, keep, advance)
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
                f"{location_of(source.path)} has some profiles of another input, so it cannot be only listed."
            )
        if not name.isprintable():
            raise InputError(f"{name!a} is a name that an index cannot hold. Rename the file, or copy it in.")
        if re.search(r"[*?\[']", name):
            log.warning("AMD's Python reader cannot open %s under that name. Copy it in, or rename it.", name)
        _check_pages(source)
        listed[name] = source.settled
    return listed


def _warn_of_versions(sources: Sequence[DatabaseSource]) -> None:
    if len(versions := by_version(sources)) > 1:
        log.warning(
            "Warning: the inputs have the schema versions %s, which cannot share a database. "
            "AMD's tools read one version at a time, so give them the package's databases one by one.",
            " and ".join(versions),
        )


def _check_pages(source: DatabaseSource) -> None:
    """The full check takes as long as a rebuild, so a file that we have just built gets a lighter one."""
    if not is_untouched(source.settled):
        check_database(source.path)
        return
    with source.connect() as connection:
        connection.execute("PRAGMA cell_size_check = ON")
        for partition in source.partitions:
            for base in partition.tables:
                connection.execute(f"SELECT count(*) FROM {partition.table(base)} NOT INDEXED").fetchone()


def _is_whole(source: DatabaseSource) -> bool:
    return source.size == source.settled.stat().st_size


def _is_ready(batch: Batch, keep: Sequence[str] | None) -> bool:
    """Whether the batch is one file that can go in as it is."""
    source = batch[0]
    if len(batch) > 1 or not _is_whole(source) or shows_optiq(source.settled):
        return False
    # Any other file may hold, in its free space, values that its rows no longer show.
    return keep is None or (is_untouched(source.settled) and _has_only_allowed(source, keep))


def _has_only_allowed(source: DatabaseSource, keep: Sequence[str]) -> bool:
    with source.connect() as connection:
        tables = (PROCESSES + partition.uuid for partition in source.partitions)
        return not any(any(scrubbed_processes(connection, table, keep).values()) for table in tables)
