import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path, PurePosixPath
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.packaging.arrivals import files_being_written, require_finished
from airflow_rocprof.core.rocpd.sqlite import SIDECARS
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX, scratch_folder
from airflow_rocprof.core.util.locations import local_path
from airflow_rocprof.storage.objects import exists, open_store
from airflow_rocprof.storage.remote import Remote
from airflow_rocprof.storage.task import load_settings
from airflow_rocprof.storage.workspace import Workspace

log = logging.getLogger(__name__)


class RocpdFileTrigger(BaseTrigger):
    """Fires with the list of finished databases and packages. The arguments are ``RocpdFileSensor``'s."""

    def __init__(self, *, path: str, min_count: int, quiet_seconds: float, poke_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.path = path
        self.min_count = min_count
        self.quiet_seconds = quiet_seconds
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("path", "min_count", "quiet_seconds", "poke_interval")
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            found = await asyncio.to_thread(find_finished, self.path, self.quiet_seconds)
            if len(found) >= self.min_count:
                yield TriggerEvent(found)  # type: ignore[no-untyped-call]
                return
            await asyncio.sleep(self.poke_interval)


def find_finished(pattern: str, quiet_seconds: float) -> list[str]:
    """The locations of the finished databases and packages in a folder, or that match a pattern."""
    settings, finished = load_settings(), []
    arrivals = _list_arrivals(pattern)
    being_written = files_being_written() if arrivals else set()
    for location, changed_at in sorted(arrivals.items()):
        if time.time() - changed_at < quiet_seconds:
            log.info("Not finished: %s changed less than %g s ago.", location, quiet_seconds)
            continue
        try:
            with scratch_folder(settings.scratch_root) as scratch:
                require_finished(_fetch(Workspace(settings, scratch), location), being_written)
        except (RocprofError, OSError) as error:  # A writer may keep its files private until the end.
            log.info("Not finished: %s", error)
        else:
            finished.append(location)
    return finished


def _fetch(workspace: Workspace, location: str) -> Path:
    path = workspace.fetch(location)
    if not local_path(location):
        for suffix in filter(lambda suffix: exists(location + suffix), SIDECARS):
            workspace.fetch(location + suffix).rename(f"{path}{suffix}")
    return path


def _list_arrivals(pattern: str) -> dict[str, float]:
    """Each database and package, with the time at which one of its files last changed."""
    store, key = open_store(pattern)
    remote = None if local_path(pattern) else Remote.parse(pattern)
    arrivals: dict[str, float] = defaultdict(float)
    for root in [key] if exists(pattern) else store.glob(key):
        for file in store.find(root):
            if not (arrival := _arrival_of(PurePosixPath(file), named=file == key)):
                continue
            location = remote.bucket_uri + arrival.removeprefix(remote.bucket_key) if remote else arrival
            try:
                changed_at = store.modified(file).timestamp()
            except OSError:
                changed_at = time.time()
            arrivals[location] = max(arrivals[location], changed_at)
    return arrivals


def _arrival_of(file: PurePosixPath, *, named: bool) -> str | None:
    if any(part.startswith(STAGING_PREFIX) for part in file.parts):
        return None
    if packages := [folder for folder in file.parents if folder.suffix == PACKAGE_SUFFIX]:
        return str(packages[-1])
    # Programs that copy a file give it a hidden name until it is whole.
    return str(file) if named or (file.suffix == ".db" and not file.name.startswith(".")) else None
