"""The names that Airflow 3.1 has elsewhere than its later releases do. Import them from here."""

from typing import TYPE_CHECKING, Any

import airflow
from packaging.version import Version

__all__ = ["TEXT_TEMPLATES", "AirflowFailException", "AirflowSkipException", "conf"]

_IS_3_1 = Version(airflow.__version__).release < (3, 2)

TEXT_TEMPLATES: dict[str, Any] = {} if _IS_3_1 else {"render_template_as_native_obj": False}
"""The arguments with which an operator's templates give text, whatever its DAG says. 3.1 has none."""

if TYPE_CHECKING or not _IS_3_1:
    from airflow.sdk import conf
    from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
else:
    from airflow.configuration import conf
    from airflow.exceptions import AirflowFailException, AirflowSkipException
