"""A shard result's folder, which may hold other people's files too."""

import os
import shutil
from pathlib import Path

from airflow_rocprof.core.model.kernel_file import KERNELS_FILE
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.model.shard_result import LOG_FILE, RESULT_FILE, EarlierTry, ShardResult
from airflow_rocprof.core.process.output import last_bytes
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import STAGING_PREFIX, staged
from airflow_rocprof.core.util.locking import exclusive

OUT_FOLDER = "out"
PROFILE_FOLDER = "profile"
TRIES_FOLDER = "tries"

_ENTRIES = (MEASUREMENTS_FILE, KERNELS_FILE, LOG_FILE, OUT_FOLDER, PROFILE_FOLDER, TRIES_FOLDER, RESULT_FILE)
# Lists the files that we put in the folder. It is written first, so it also covers a publish that was killed.
_INVENTORY = ".rocprof-files"
_ARRIVING = f"{STAGING_PREFIX}arriving"
_TRIES_KEPT = 10
_EARLIER_LOG_BYTES = 16 * 2**20


def read_result(folder: Path) -> ShardResult | None:
    """The result in a folder, if there is one that we can read."""
    try:
        return read_document(ShardResult, folder / RESULT_FILE)
    except InputError:
        return None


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
