"""What every task of this provider needs around its one call to ``core``."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from airflow.sdk import Context

from airflow_rocprof._airflow_compat import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSkipException,
    AirflowTaskTimeout,
    conf,
)
from airflow_rocprof.core.model.settings import SECTION, Settings
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.storage.workspace import Workspace

log = logging.getLogger(__name__)

ERROR_KEY = "error"
"""The XCom in which a failed task leaves its cause, for the run's final message and its report."""

_LINES_LOGGED = 40


def load_settings() -> Settings:
    return Settings.load(lambda name: conf.get(SECTION, name, fallback=None))


@contextmanager
def task_workspace(context: Context) -> Iterator[Workspace]:
    """A scratch folder for the block. Errors that another try cannot mend fail the task at once."""
    workspace = None
    try:
        settings = load_settings()
        with scratch_folder(settings.scratch_root) as scratch:
            yield (workspace := Workspace(settings, scratch))
    except (AirflowSkipException, AirflowRescheduleException):
        raise
    except (Exception, AirflowTaskTimeout) as error:
        is_worded = isinstance(error, RocprofError | OSError | AirflowFailException)
        cause = str(error) if is_worded else f"{type(error).__name__}: {error}"
        cause = leave_cause(context, workspace.in_users_terms(cause) if workspace else cause)
        if isinstance(error, InputError | SetupError):
            raise AirflowFailException(cause) from None
        raise


def leave_cause(context: Context, cause: str) -> str:
    """Put why a task fails where users look. Airflow shows an exception as one long line, so log it too."""
    # XCom is JSON, which cannot hold the stray bytes of a file's name.
    text = cause.replace(" Fix: ", "\nFix: ").encode(errors="backslashreplace").decode()
    for line in text.splitlines()[:_LINES_LOGGED]:
        log.error("%s", line)
    context["ti"].xcom_push(ERROR_KEY, text)
    return text


def task_states(context: Context, task_id: str) -> dict[int | None, str]:
    """The state of each instance of a task in this run, by map index."""
    ti, run_id = context["ti"], context["run_id"]
    found = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[run_id])
    return {
        None if key == task_id else int(key.removeprefix(f"{task_id}_")): state
        for key, state in found.get(run_id, {}).items()
    }


def failed_tasks(context: Context, task_ids: Sequence[str], most: int = 50) -> list[tuple[str, str]]:
    """The name and the cause of each failed instance of these tasks. Past ``most`` the cause is empty."""
    failed = [
        (task_id, index)
        for task_id in task_ids
        for index, state in task_states(context, task_id).items()
        if state == "failed"
    ]
    causes = [
        context["ti"].xcom_pull(task_ids=task_id, key=ERROR_KEY, map_indexes=index)
        for task_id, index in failed[:most]
    ]
    names = [task_id if index is None else f"{task_id}[{index}]" for task_id, index in failed]
    return [(name, str(cause or "")) for name, cause in itertools.zip_longest(names, causes)]
