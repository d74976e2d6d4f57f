"""Put a shard result in its folder, which may hold other people's files too."""

import os
import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.measure.provenance import as_text
from airflow_rocprof.core.measure.turns import TurnResult, kept_measurements, write_result
from airflow_rocprof.core.model.measurements import KERNELS_FILE, MEASUREMENTS_FILE, write_measurements
from airflow_rocprof.core.model.shard_result import (
    LOG_FILE,
    RESULT_FILE,
    EarlierTry,
    ShardResult,
    read_result,
)
from airflow_rocprof.core.process.run import last_bytes, log_tail
from airflow_rocprof.core.process.supervise import NO_ROOM
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX, exclusive, staged
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store

OUT_FOLDER = "out"
PROFILE_FOLDER = "profile"
TRIES_FOLDER = "tries"

_ENTRIES = (MEASUREMENTS_FILE, KERNELS_FILE, LOG_FILE, OUT_FOLDER, PROFILE_FOLDER, TRIES_FOLDER, RESULT_FILE)
# Lists the files that we put in the folder. It is written first, so it also covers a publish that was killed.
_INVENTORY = ".rocprof-files"
_ARRIVING = f"{STAGING_PREFIX}arriving"
_TRIES_KEPT = 10
_EARLIER_LOG_BYTES = 16 * 2**20
_LOG_BYTES_KEPT = 2**18


def is_evidence(name: str) -> bool:
    """Whether ``read_result`` or ``earlier_tries`` looks at this file of a result."""
    return name in (RESULT_FILE, LOG_FILE) or name.startswith(f"{TRIES_FOLDER}/")


def check_target(out: Path) -> None:
    """Refuse a folder in which publishing would replace what is not ours."""
    ours = {name.parts[0] for name in _inventory(out)}
    taken = [name for name in _ENTRIES if name not in ours and _is_in_the_way(out / name)]
    if taken:
        raise InputError(
            f"{out} holds {', '.join(taken)}, which a shard result would replace. Choose another folder."
        )


def earlier_tries(folder: Path, fingerprint: str, draft: Path) -> list[EarlierTry]:
    """The failed tries at the same request that ``folder`` knows. Their logs are copied into ``draft``."""
    last = read_result(folder)
    if not last or last.status == "complete" or last.fingerprint != fingerprint:
        return []
    number = last.earlier_tries[-1].number + 1 if last.earlier_tries else 1
    tries = [*last.earlier_tries, EarlierTry(number, last.device.id, last.error, last.started_at)]
    for entry in tries[-_TRIES_KEPT:]:
        name = f"{TRIES_FOLDER}/{entry.number}.log"
        if (source := folder / (LOG_FILE if entry.number == number else name)).is_file():
            (draft / TRIES_FOLDER).mkdir(exist_ok=True)
            (draft / name).write_bytes(last_bytes(source, _EARLIER_LOG_BYTES))
    return tries[-_TRIES_KEPT:]


def publish(draft: Path, out: Path) -> None:
    """Replace the result in ``out`` with the one in ``draft``. The marker goes first and comes last."""
    with exclusive(out / RESULT_FILE):
        _replace(draft, out)


def _replace(draft: Path, out: Path) -> None:
    check_target(out)
    old = _inventory(out)
    new = [
        path.relative_to(draft) for path in sorted(draft.rglob("*")) if path.is_file() or path.is_symlink()
    ]
    if foreign := [name for name in set(new) - set(old) if os.path.lexists(out / name)]:
        raise InputError(f"{out / foreign[0]} is in the way of the shard result. Choose another folder.")
    # All of it reaches the target's disk before anything old goes.
    with staged(out / _ARRIVING) as arriving:
        for name in new:
            (arriving / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft / name, arriving / name)
    _write_inventory(out, [*old, *new])
    for name in sorted(old, key=lambda name: name != Path(RESULT_FILE)):
        _remove(out, name)
    for name in sorted(new, key=lambda name: name == Path(RESULT_FILE)):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / _ARRIVING / name).rename(out / name)
    shutil.rmtree(out / _ARRIVING)
    _write_inventory(out, new)


def _is_in_the_way(path: Path) -> bool:
    return os.path.lexists(path) and (path.is_symlink() or not path.is_dir() or any(path.iterdir()))


def _inventory(out: Path) -> list[Path]:
    if not (out / _INVENTORY).is_file():
        return []
    names = [Path(os.fsdecode(name)) for name in (out / _INVENTORY).read_bytes().split(b"\0") if name]
    return [name for name in names if name.parts[:1] and name.parts[0] in _ENTRIES and ".." not in name.parts]


def _write_inventory(out: Path, names: list[Path]) -> None:
    with staged(out / _INVENTORY) as file:
        file.write_bytes(b"\0".join(map(bytes, dict.fromkeys(names))))


def _remove(out: Path, name: Path) -> None:
    """Remove a file of ours, and the folders that this leaves empty."""
    (out / name).unlink(missing_ok=True)
    for folder in (out / parent for parent in name.parents[:-1]):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def deliver(
    draft: Path, result: ShardResult, turns: Sequence[TurnResult], store: Store, out: Location
) -> ShardResult:
    """Finish the result in ``draft``, publish it at ``out``, and return it as it was published."""
    target, log_end = store.draft(out), last_bytes(draft / LOG_FILE, _LOG_BYTES_KEPT)
    written = turns[0].job.tools.settings.scratch_root
    try:
        write_result(draft, result, turns)
        written = target
        publish(draft, target)
    except (OSError, RocprofError, sqlite3.Error) as error:
        if not _is_lack_of_room(error):
            raise
        cause = f"There is no room left in {written}, so only the timings and the end of the log are kept."
        result = _write_essentials(draft, result, turns, log_end, cause)
        publish(draft, target)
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
    write_measurements(kept_measurements(turns), draft / MEASUREMENTS_FILE)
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
