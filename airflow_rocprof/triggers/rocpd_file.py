import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_rocprof.storage.arrivals import Arrivals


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
        arrivals = Arrivals(self.path, self.min_count, self.quiet_seconds)
        while True:
            found = await asyncio.to_thread(arrivals.finished)
            if len(found) >= self.min_count:
                yield TriggerEvent(found)  # type: ignore[no-untyped-call]
                return
            await asyncio.sleep(self.poke_interval)
