from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk import BaseSensorOperator, Context

from airflow_rocprof._airflow_compat import AirflowSensorTimeout
from airflow_rocprof.storage.task import leave_cause


class ExplainingSensor(BaseSensorOperator):
    """When it times out, it leaves what it last saw as the cause of its failure."""

    _state: tuple[str, ...] = ()

    def note_state(self, *lines: str) -> None:
        self._state = lines
        for line in lines:
            self.log.info("%s", line)

    def execute(self, context: Context) -> Any:
        with self._explaining_a_timeout(context):
            return super().execute(context)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        with self._explaining_a_timeout(context):
            return super().resume_execution(next_method, next_kwargs, context)

    @contextmanager
    def _explaining_a_timeout(self, context: Context) -> Iterator[None]:
        try:
            yield
        except AirflowSensorTimeout:
            if not self._state:  # It has waited in the triggerer.
                self.poke(context)
            leave_cause(context, "\n".join([f"The wait timed out after {self.timeout:g} s.", *self._state]))
            raise
