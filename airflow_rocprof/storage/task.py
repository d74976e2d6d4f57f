"""What every task of this provider needs around its one call to ``core``."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import Context

from airflow_rocprof._airflow_compat import AirflowFailException, conf
from airflow_rocprof.core.model.settings import SECTION, Settings
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.storage.workspace import Workspace

ERROR_KEY = "error"
"""The XCom in which a failed task leaves its cause, for the run's final message."""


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
    except (RocprofError, OSError) as error:
        message = workspace.in_users_terms(str(error)) if workspace else str(error)
        context["ti"].xcom_push(ERROR_KEY, message)
        if isinstance(error, InputError | SetupError):
            raise AirflowFailException(message) from None
        raise
