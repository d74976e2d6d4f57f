"""What every task of this provider needs around its one call to ``core``."""

import logging
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from airflow.sdk import Context

from airflow_rocprof._airflow_compat import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSkipException,
    AirflowTaskTimeout,
    conf,
)
from airflow_rocprof.core.model.manifest import TaskFailure
from airflow_rocprof.core.model.settings import SECTION, Settings
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError, cause_of
from airflow_rocprof.storage.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)

ERROR_KEY = "error"
"""The XCom in which a failed task leaves its cause, for the run's final message and its report."""

_FAILED_SHARD_KEY = "failed_shard"
_LINES_LOGGED = 40

_MOST_RESCHEDULES = 20
_PAUSE = timedelta(seconds=3)


def load_settings() -> Settings:
    return Settings.load(lambda name: conf.get(SECTION, name, fallback=None))


@contextmanager
def task_workspace(context: Context) -> Iterator[Workspace]:
    """A scratch folder for the block. Errors that another try cannot mend fail the task at once."""
    try:
        with open_workspace(load_settings()) as workspace:
            yield workspace
    except (AirflowSkipException, AirflowRescheduleException):
        raise
    except (Exception, AirflowTaskTimeout) as error:
        cause = leave_cause(context, _cause(context, error))
        if isinstance(error, RocprofError) and error.shard:
            context["ti"].xcom_push(_FAILED_SHARD_KEY, error.shard)
        if isinstance(error, InputError | SetupError):
            raise AirflowFailException(cause) from None
        raise


def leave_cause(context: Context, cause: str) -> str:
    """Put why a task fails where users look. Airflow shows an exception as one long line, so log it too."""
    # XCom is JSON, which cannot hold the stray bytes of a file's name.
    text = cause.encode(errors="backslashreplace").decode()
    for line in text.splitlines()[:_LINES_LOGGED]:
        log.error("%s", line)
    context["ti"].xcom_push(ERROR_KEY, text)
    return text


def _cause(context: Context, error: BaseException) -> str:
    problems = error.problems if isinstance(error, SetupError) else ()
    if any(problem.suggests_cpu for problem in problems) and not _offers_cpu(context):
        return str(SetupError.of(problem._replace(suggests_cpu=False) for problem in problems))
    return str(error) if isinstance(error, AirflowFailException) else cause_of(error)


def _offers_cpu(context: Context) -> bool:
    """Whether the DAG's trigger form takes ``cpu``. Otherwise, advice to choose it leads nowhere."""
    params = context["dag"].params
    pattern = params.get_param("devices").schema.get("pattern") if "devices" in params else None
    return bool(pattern and re.match(pattern, "cpu"))


def task_states(context: Context, task_id: str) -> dict[int | None, str]:
    """The state of each instance of a task in this run, by map index."""
    ti, run_id = context["ti"], context["run_id"]
    found = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[run_id])
    return {
        None if key == task_id else int(key.removeprefix(f"{task_id}_")): state
        for key, state in found.get(run_id, {}).items()
    }


def failed_tasks(context: Context, task_ids: Sequence[str], most: int = 50) -> list[TaskFailure]:
    """Each failed instance of these tasks. Past the first ``most``, the cause is not looked up."""
    failures: list[TaskFailure] = []
    for task_id in task_ids:
        for index in (index for index, state in task_states(context, task_id).items() if state == "failed"):
            cause, shard = (
                context["ti"].xcom_pull(task_ids=task_id, key=key, map_indexes=index)
                if len(failures) < most
                else ""
                for key in (ERROR_KEY, _FAILED_SHARD_KEY)
            )
            name = task_id if index is None else f"{task_id}[{index}]"
            failures.append(TaskFailure(name, str(cause or ""), str(shard or "")))
    return failures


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
        cause = f"On {platform.node()}: {_cause(context, error)}"
        if costs_a_try and context["ti"].try_number <= 1:
            raise RocprofError(cause, shard=error.shard) from None
        if not _has_several_hosts():
            raise
        if context.get("task_reschedule_count", 0) >= _MOST_RESCHEDULES:
            raise SetupError(cause, shard=error.shard) from None
        log.warning("%s\nThe task goes back to its queue, for another worker.", cause)
        raise AirflowRescheduleException(datetime.now(UTC) + _PAUSE) from None  # type: ignore[no-untyped-call]


def _has_several_hosts() -> bool:
    executors = str(conf.get("core", "executor", fallback="LocalExecutor")).split(",")
    return not all("LocalExecutor" in name for name in executors)
