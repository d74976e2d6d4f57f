"""Put a shard result in its place. If there is no room for all of it, keep the timings and the log's end."""

import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, write_measurements
from airflow_rocprof.core.model.shard_result import LOG_FILE, RESULT_FILE, ShardResult
from airflow_rocprof.core.process.output import last_bytes, log_tail
from airflow_rocprof.core.process.scratch import NO_ROOM
from airflow_rocprof.core.profiling import result_folder
from airflow_rocprof.core.profiling.collecting import write_result
from airflow_rocprof.core.profiling.provenance import as_text
from airflow_rocprof.core.profiling.turns import TurnResult
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store

_LOG_BYTES_KEPT = 2**18


def deliver(
    draft: Path, result: ShardResult, turns: Sequence[TurnResult], store: Store, out: Location
) -> ShardResult:
    """Finish the result in ``draft``, publish it at ``out``, and return it as it was published."""
    target, log_end = store.draft(out), last_bytes(draft / LOG_FILE, _LOG_BYTES_KEPT)
    written = turns[0].job.tools.settings.scratch_root
    try:
        write_result(draft, result, turns)
        written = target
        result_folder.publish(draft, target)
    except (OSError, RocprofError, sqlite3.Error) as error:
        if not _is_lack_of_room(error):
            raise
        cause = f"There is no room left in {written}, so only the timings and the end of the log are kept."
        result = _write_essentials(draft, result, turns, log_end, cause)
        result_folder.publish(draft, target)
    with store.exclusive(out):
        store.publish(target, out)
    return result


def _is_lack_of_room(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        return error.sqlite_errorcode == sqlite3.SQLITE_FULL
    if isinstance(error, OSError):
        return error.errno in NO_ROOM
    return error is not None and _is_lack_of_room(error.__cause__)


def _write_essentials(
    draft: Path, result: ShardResult, turns: Sequence[TurnResult], log_end: bytes, cause: str
) -> ShardResult:
    # No database may stay: it may not have been scrubbed yet.
    shutil.rmtree(draft)
    draft.mkdir()
    (draft / LOG_FILE).write_bytes(log_end)
    write_measurements((row for turn in turns for row in turn.measurements), draft / MEASUREMENTS_FILE)
    error = as_text(f"{result.error} {cause}".strip())
    failed = replace(
        result,
        status="failed",
        error=error,
        log_tail=log_tail(draft / LOG_FILE),
        retryable=True,
        databases=[],
    )
    write_document(failed, draft / RESULT_FILE)
    return failed
