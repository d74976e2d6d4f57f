import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.sqlite.hooks.sqlite import SqliteHook

from airflow_rocprof.core.rocpd.query import open_profiles
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.storage.task import load_settings
from airflow_rocprof.storage.workspace import open_workspace

if TYPE_CHECKING:
    from sqlalchemy.engine import Engine


class RocpdHook(SqliteHook):
    """Read-only SQL on profiles, for ``SQLExecuteQueryOperator`` and the SQL check operators.

    An operator's ``database`` argument names the profile. Without it ``inputs`` does, and without that
    the connection's host.

    :param rocpd_conn_id: A connection of the type ``rocpd``. It is not looked up when ``inputs`` is given.
    :param inputs: Packages, databases, folders, globs or index files, local or in an object store.
    """

    conn_name_attr = "rocpd_conn_id"
    default_conn_name = "rocpd_default"
    conn_type = "rocpd"
    hook_name = "ROCm profile (rocpd)"

    def __init__(
        self,
        rocpd_conn_id: str = default_conn_name,
        *,
        inputs: Location | Sequence[Location] | None = None,
        schema: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(rocpd_conn_id=rocpd_conn_id, **kwargs)  # type: ignore[no-untyped-call]
        self.inputs = inputs
        self.schema = schema  # The SQL operators put their "database" here.

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {
            "hidden_fields": ["schema", "login", "password", "port", "extra"],
            "relabeling": {"host": "Package or database"},
            "placeholders": {"host": "/results/nightly.rpdb"},
        }

    def get_conn(self) -> sqlite3.Connection:
        with open_workspace(load_settings()) as workspace:
            inputs = workspace.fetch_inputs(self.schema or self.inputs or self._host())
            return open_profiles(inputs, workspace.settings)

    def get_uri(self) -> str:
        """Names only the dialect. In a URI, ``#``, ``?`` or ``%`` in a path would open some other file."""
        return "sqlite://"

    def get_sqlalchemy_engine(self, engine_kwargs: dict[str, Any] | None = None) -> "Engine":
        return super().get_sqlalchemy_engine({**(engine_kwargs or {}), "creator": self.get_conn})

    def _host(self) -> str:
        connection = self.get_connection(self.get_conn_id())
        # Airflow takes the path in a URI such as rocpd:///a/b.db for a schema, "a/b.db".
        if connection.schema:
            return f"{connection.host or ''}/{connection.schema}"
        if not connection.host:
            raise InputError(
                f"The connection {self.get_conn_id()} names no profile. "
                "Give it a host, or give the operator a database."
            )
        return str(connection.host)
