"""A run and its past. Every command and every task finds them here."""

import dataclasses
import logging
from fnmatch import fnmatchcase

from airflow_rocprof.core.history.layout import is_night_name, time_in_name
from airflow_rocprof.core.history.nights import Night, read_shard_results
from airflow_rocprof.core.history.sources import (
    Source,
    earlier_packages,
    find_sources,
    is_earlier,
    oldest_first,
    read_source,
    source_at,
)
from airflow_rocprof.core.history.window import History, read_history
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX, Manifest
from airflow_rocprof.core.model.measurements import read_measurements
from airflow_rocprof.core.model.shapes import Subjects
from airflow_rocprof.core.model.shard_result import RESULT_FILE
from airflow_rocprof.core.profiling.stored_results import fetch_results
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Inputs, Location, flatten, join, name_of, parent_of
from airflow_rocprof.core.util.store import Store

log = logging.getLogger(__name__)

_PACKAGES_TRIED_FOR_TIMINGS = 10


def fetch_run(
    store: Store, location: Location, plan_dir: Location | None = None, of: Subjects | None = None
) -> Night:
    """A package, a CSV, one shard result or a folder of them."""
    names = store.list_names(location)
    is_a_file = not names and not plan_dir and store.exists(location)
    if is_a_file or MANIFEST_FILE in names or is_night_name(name_of(location)):
        return read_source(source_at(store, location), of)
    if RESULT_FILE in names:
        folders = [source_at(store, location).fetch()]
    else:
        folders = fetch_results(store, location, plan_dir, databases=of == "kernels")
    if not folders and not plan_dir:
        raise InputError(f"{location} is no package, no .csv file and no folder of shard results.")
    return read_shard_results(folders, store.fetch(plan_dir) if plan_dir else None, of)


def fetch_history(
    store: Store,
    baseline: Inputs,
    current: Night,
    criteria: Criteria,
    *,
    own: Location,
    may_be_absent: bool = True,
) -> History:
    """The nights in ``baseline`` that a run is held against.

    :param own: The run's package, which need not exist yet. The later packages beside it are left out.
    :param may_be_absent: As for ``find_sources``.
    """
    if current.paired:
        raise InputError(f"{own} is an A/B of two builds, which a history cannot judge. Use --paired.")
    sources, itself = find_sources(store, baseline, may_be_absent=may_be_absent), source_at(store, own)
    named = {source_at(store, given).location for given in flatten(baseline)}
    past = oldest_first(
        [each for each in sources if each.location in named or _is_past(each, itself)], itself
    )
    history = read_history(current, past, criteria)
    is_listed = any(source.location == itself.location for source in sources)
    joins = is_listed or any(_would_find(place, itself) for place in named)
    # A nightly must be able to go on after its only packages were damaged. Its verdicts say so.
    is_own_history = joins and all(source.name.endswith(PACKAGE_SUFFIX) for source in past)
    if past and len(history.unreadable) == len(past) and not is_own_history:
        raise _unreadable_baseline(history.unreadable)
    if is_listed and (accepted := current.accepted_series()):
        # These timings are the normal now, so the same comparison turns green.
        timings = {series: current.timings[series] for series in accepted}
        history.nights.append(dataclasses.replace(current, timings=timings))
    return dataclasses.replace(
        history,
        notes=[*current.notes, *history.notes],
        own=itself.location,
        # A night that measured nothing has not started it.
        starts_here=joins and not (history.nights or history.other_setups or history.notes),
    )


def _would_find(baseline: str, own: Source) -> bool:
    """Whether tomorrow's search of a folder, a results root or a pattern is going to find this run."""
    folder = parent_of(own.location)
    return baseline in (folder, parent_of(folder)) or fnmatchcase(own.location, baseline)


def _unreadable_baseline(errors: list[InputError]) -> InputError:
    if len(errors) == 1:
        return errors[0]
    return InputError(f"None of the baseline's {len(errors)} nights can be read. The latest: {errors[0]}")


def _is_past(source: Source, own: Source) -> bool:
    """Only a run's key can tell that a package is this run's copy, or comes later in its history."""
    if parent_of(source.location) == own.location:
        return False  # One of this run's own shard results.
    if not time_in_name(own.name):
        return True
    is_beside = parent_of(source.location) == parent_of(own.location)
    return is_earlier(source.name, own.name) if is_beside else source.name != own.name


def fetch_rechecks(store: Store, folder: Location) -> list[Night]:
    """Second measurements, oldest first, since a cleared run may have left some of its earlier try."""
    nights = []
    for result in fetch_results(store, folder, None, databases=False):
        try:
            night = read_shard_results([result], of="shapes")
            if night.paired:
                night = dataclasses.replace(night, timings={}, rounds=read_measurements(result))
            nights.append(night)
        except InputError as error:
            log.warning("Skipped the second measurement %s: %s", result.name, error)
    return sorted(nights, key=lambda night: [shard.finished_at for shard in night.shards.values()])


def packaged_rechecks(store: Store, run: Location) -> list[Night]:
    """Those that a package holds. With them, judging it again gives the answer of its night."""
    return fetch_rechecks(store, join(run, "rechecks")) if MANIFEST_FILE in store.list_names(run) else []


def last_timings(store: Store, history: Location, package: Location, kind: DeviceKind) -> str | None:
    """The last package with timings from this kind of device: a CPU's would misplan a night of GPUs."""
    for earlier in reversed(earlier_packages(store, history, before=package)[-_PACKAGES_TRIED_FOR_TIMINGS:]):
        try:
            manifest = read_document(Manifest, store.fetch(join(earlier, MANIFEST_FILE)))
        except InputError:
            continue  # The comparison warns of damaged packages.
        results = [record.result for record in manifest.shards if record.result]
        if any(result.measured_shapes and result.device.kind == kind for result in results):
            return earlier
    return None
