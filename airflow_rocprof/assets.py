"""The Asset on which a DAG can be scheduled."""

from airflow.sdk import Asset

PACKAGE_ASSET = Asset(name="rocprof_package")
"""Gets an event from ``PackageOperator`` for each package. Its ``extra`` is that operator's return value."""
