"""One shard, or one command, on one leased device: prepare with no lease, measure under one, collect."""

import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from airflow_rocprof.core.devices.watch import worst_state
from airflow_rocprof.core.measure import result_folder
from airflow_rocprof.core.measure.checks import host_problems
from airflow_rocprof.core.measure.device import DeviceHolder, Jobs
from airflow_rocprof.core.measure.measurer import ONCE, Measurer, Schedule
from airflow_rocprof.core.measure.provenance import BuildRecorder, fingerprint
from airflow_rocprof.core.measure.request import ProfileRequest, ShardSetup
from airflow_rocprof.core.measure.result_folder import deliver
from airflow_rocprof.core.measure.turns import describe_turns
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import RESULT_FILE, ShardResult, read_result
from airflow_rocprof.core.process.environment import left_out
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.util.errors import SetupError
from airflow_rocprof.core.util.files import file_checksum, scratch_folder
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.store import LOCAL, Store
from airflow_rocprof.core.util.terminal import printable

log = logging.getLogger(__name__)


class Measure(Protocol):
    """``profile_shard``, or a question's own way to measure a shard with its other arguments bound."""

    def __call__(
        self,
        request: ProfileRequest,
        out: Location,
        settings: Settings,
        *,
        store: Store = ...,
        observer: Observer | None = ...,
        reuse: bool = ...,
    ) -> ShardResult: ...


def profile_shard(
    request: ProfileRequest,
    out: Location,
    settings: Settings,
    *,
    store: Store = LOCAL,
    observer: Observer | None = None,
    builds: Sequence[Build] = (),
    named_twice: bool = False,
    schedule: Schedule = ONCE,
    reuse: bool = False,
) -> ShardResult:
    """Leave a shard result in ``out``. A run that started and failed is a result too, not an exception.

    :param builds: Those that take turns, in place of the request's own.
    :param named_twice: Whether the user gave one build as both of them.
    :param schedule: Says which turns they take.
    :param reuse: Return a complete result in ``out`` that has the same fingerprint, and run nothing.
    """
    observer, target = observer or Observer(), store.draft(out)
    setup = ShardSetup.of(request, settings, builds)
    problems = host_problems(setup, target)
    recorders = [BuildRecorder(tools) for tools in setup.builds]
    records = [recorder.before for recorder in recorders]
    asked = fingerprint(setup, records, schedule.terms)
    shard_sha256 = file_checksum(request.shard) if request.shard else ""
    has_result = store.exists(join(out, RESULT_FILE))
    earlier = store.fetch(out, only=result_folder.is_evidence) if has_result else target
    if reuse and (finished := _finished(store, out, earlier, asked, recorders)):
        return finished
    result_folder.check_target(target)
    if problems:
        raise SetupError.of(problems)
    if request.command and (names := left_out(setup.builds[0].environment)):
        log.info(
            "Not passed to the command: %s. Name any that it needs in pass_env.", printable(" ".join(names))
        )

    with scratch_folder(settings.scratch_root) as scratch:
        (draft := scratch / "result").mkdir()
        tries = result_folder.earlier_tries(earlier, asked, draft)
        started_at = datetime.now(UTC)
        with DeviceHolder(setup, tries, observer) as holder:
            measurer = Measurer(Jobs(setup, holder, draft), records, observer)
            turns = measurer.run(schedule)
        if not turns[-1].ending.cancelled:  # Reading the libraries takes a while.
            records = [recorder.after() for recorder in recorders]
        if measurer.compile_seconds is None:  # Nothing was done before the lease.
            started_at += timedelta(seconds=holder.wait_seconds)
        result = replace(
            describe_turns(setup, records, turns, started_at),
            fingerprint=asked,
            shard_sha256=shard_sha256,
            named_twice=named_twice,
            wait_seconds=holder.wait_seconds,
            lease_seconds=holder.lease_seconds,
            compile_seconds=measurer.compile_seconds,
            earlier_tries=tries,
            slurm_job=_slurm_job(),
            slurm_node=os.environ.get("SLURMD_NODENAME", ""),
            disturbed=measurer.disturbed,
            device_state=worst_state(holder.recorders),
        )
        result = deliver(draft, result, turns, store, out)
    if interruption := turns[-1].ending.interruption:
        raise interruption
    return result


def _slurm_job() -> str:
    array, place = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{place}" if array and place else os.environ.get("SLURM_JOB_ID", "")


def _finished(
    store: Store, out: Location, earlier: Path, asked: str, recorders: Sequence[BuildRecorder]
) -> ShardResult | None:
    last = read_result(earlier)
    if not last or last.status != "complete" or last.disturbed or last.fingerprint != asked:
        return None
    if not all(map(BuildRecorder.has_libraries_of, recorders, last.builds)):
        log.info("A library that %s loaded has changed, so it is run again.", out)
        return None
    if not all(store.exists(join(out, file)) for file in (MEASUREMENTS_FILE, *last.databases)):
        log.warning("%s has lost files, so it is run again.", out)
        return None
    log.info("Not run again: %s is complete, from %s.", out, last.finished_at)
    return last
