"""Ask questions of a profile in SQL, and fail the run when an answer is wrong.

Trigger it with a package, a database or a folder of them. By default it reads what the connection names.
`make ui` sets that to its results. Elsewhere, add it:
`airflow connections add rocpd_default --conn-type rocpd --conn-host FOLDER`.
"""

from airflow.providers.common.sql.operators.sql import (
    SQLCheckOperator,
    SQLColumnCheckOperator,
    SQLExecuteQueryOperator,
)
from airflow.sdk import DAG, Param

with DAG(
    "example_sql_checks",
    schedule=None,
    params={"package": Param(None, type=["null", "string"], description="A path or a URI.")},
    default_args={"conn_id": "rocpd_default", "database": "{{ params.package or '' }}"},
    tags=["rocprof", "example"],
    doc_md=__doc__,
) as dag:
    has_kernels = SQLCheckOperator(task_id="has_kernels", sql="SELECT count(*) FROM rocpd_kernel_dispatch")

    durations_are_sane = SQLColumnCheckOperator(
        task_id="durations_are_sane",
        table="kernels",
        column_mapping={"duration": {"min": {"greater_than": 0}, "null_check": {"equal_to": 0}}},
    )

    nothing_spills = SQLCheckOperator(
        task_id="nothing_spills", sql="SELECT count(*) = 0 FROM kernels WHERE scratch_size > 0"
    )

    slowest_kernels = SQLExecuteQueryOperator(
        task_id="slowest_kernels",
        sql="SELECT name, total_calls, total_duration FROM top_kernels LIMIT 5",
        show_return_value_in_logs=True,
    )

    has_kernels >> [durations_are_sane, nothing_spills, slowest_kernels]
