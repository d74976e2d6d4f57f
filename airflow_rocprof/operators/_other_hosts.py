"""A worker that lacks a tool or a device costs its task a try, and not the run."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from airflow.sdk import Context

from airflow_rocprof._airflow_compat import AirflowRescheduleException, conf
from airflow_rocprof.core.util.errors import RocprofError, SetupError

log = logging.getLogger(__name__)

_MOST_HAND_BACKS = 20
_PAUSE = timedelta(seconds=3)


@contextmanager
def trying_other_hosts(context: Context, *, costs_a_try: bool) -> Iterator[None]:
    """Give a task that meets a ``SetupError`` another chance.

    Airflow cannot keep a retry away from a worker, and a broken one always has a free slot. So on a fleet
    the task hands itself back to its queue, which uses up no try, until another worker takes it.

    :param costs_a_try: Fail the first try, so that the broken host shows in the task's history.
    """
    try:
        yield
    except SetupError as error:
        cause = f"On {platform.node()}: {error}"
        if costs_a_try and context["ti"].try_number <= 1:
            raise RocprofError(cause) from None
        if not _has_several_hosts():
            raise
        if context.get("task_reschedule_count", 0) >= _MOST_HAND_BACKS:
            raise SetupError(cause) from None
        log.warning("%s\nThe task goes back to its queue, for another worker.", cause)
        raise AirflowRescheduleException(datetime.now(UTC) + _PAUSE) from None  # type: ignore[no-untyped-call]


def _has_several_hosts() -> bool:
    executors = str(conf.get("core", "executor", fallback="LocalExecutor")).split(",")
    return not all("LocalExecutor" in name for name in executors)
