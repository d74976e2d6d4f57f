"""What every task of this provider needs around its one call to ``core``."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import Context, conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_rocprof._storage import Workspace
from airflow_rocprof.core.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.files import scratch_folder
from airflow_rocprof.core.settings import SECTION, Settings

ERROR_KEY = "error"
"""The XCom in which a failed task leaves its cause, for the run's final message."""


def load_settings() -> Settings:
    return Settings.load(lambda name: conf.get(SECTION, name, fallback=None))


@contextmanager
def task_workspace(context: Context) -> Iterator[Workspace]:
    """A scratch folder for the block. Errors that another try cannot mend fail the task at once."""
    try:
        settings = load_settings()
        with scratch_folder(settings) as scratch:
            yield Workspace(settings, scratch)
    except (RocprofError, OSError) as error:
        context["ti"].xcom_push(ERROR_KEY, str(error))
        if isinstance(error, InputError | SetupError):
            raise AirflowFailException(str(error)) from None
        raise
