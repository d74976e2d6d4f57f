from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import Context, PokeReturnValue

from airflow_rocprof._airflow_compat import conf
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.sensors._explaining import ExplainingSensor
from airflow_rocprof.storage.arrivals import Arrivals
from airflow_rocprof.triggers.rocpd_file import RocpdFileTrigger


class RocpdFileSensor(ExplainingSensor):
    """Wait for finished rocpd databases or packages that someone else writes, and return their locations.

    A half-written or damaged one is neither counted nor returned. The log says what each one lacks.

    :param path: A database, a package, a folder (searched recursively) or a glob. It need not exist yet.
        (templated)
    :param min_count: How many must be finished.
    :param quiet_seconds: How long one must have been unchanged. This is the only sign of a writer that
        works on another host, so make it longer than such a writer ever pauses.
    :param deferrable: Wait in the triggerer, which must then be able to read ``path``.
    """

    template_fields: Sequence[str] = ("path",)

    def __init__(
        self,
        *,
        path: Location,
        min_count: int = 1,
        quiet_seconds: float = 30,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min_count < 1:
            raise ValueError(f"min_count must be at least 1, not {min_count}.")
        self.path = path
        self.min_count = min_count
        self.quiet_seconds = quiet_seconds
        self.deferrable = deferrable
        self._arrivals: Arrivals | None = None

    def poke(self, context: Context) -> PokeReturnValue:
        self._arrivals = self._arrivals or Arrivals(str(self.path), self.min_count, self.quiet_seconds)
        found = self._arrivals.finished()
        self.note_state(f"{len(found)} of {self.min_count} are finished in {self.path}.")
        return PokeReturnValue(len(found) >= self.min_count, found)

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if not (outcome := self.poke(context)):
            trigger = RocpdFileTrigger(
                path=str(self.path),
                min_count=self.min_count,
                quiet_seconds=self.quiet_seconds,
                poke_interval=self.poke_interval,
            )
            timeout = timedelta(seconds=self.timeout)
            self.defer(trigger=trigger, method_name="execute_complete", timeout=timeout)
        return outcome.xcom_value

    def execute_complete(self, context: Context, event: list[str]) -> list[str]:
        return event
