"""Every hour, merge the profiles that others have left in an inbox into one package.

They are moved, so each is packaged once. One that is still being written waits for the next run.
"""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_rocprof.operators import PackageOperator
from airflow_rocprof.sensors import RocpdFileSensor

INBOX = "{{ var.value.get('rocprof_inbox', '~/rocprof-inbox') }}"
PACKAGES = "{{ var.value.get('rocprof_packages', '~/rocprof-packages') }}"

with DAG(
    "example_package_arrivals",
    schedule="@hourly",
    max_active_runs=1,
    default_args={"retries": 2},
    tags=["rocprof", "example"],
    doc_md=__doc__,
) as dag:
    arrivals = RocpdFileSensor(
        task_id="arrivals", path=INBOX, deferrable=True, timeout=timedelta(minutes=55), soft_fail=True
    )
    PackageOperator(
        task_id="package",
        inputs=arrivals.output,
        out=PACKAGES + "/arrivals-{{ dag_run.run_after | ts_nodash }}.rpdb",
        move=True,
    )
