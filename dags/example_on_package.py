"""Runs whenever a package was written, by any DAG, and announces it. Put your own step in its place."""

from airflow.sdk import DAG, task

from airflow_rocprof.assets import PACKAGE_ASSET

with DAG("example_on_package", schedule=[PACKAGE_ASSET], tags=["rocprof", "example"], doc_md=__doc__) as dag:

    @task
    def announce(triggering_asset_events=None):
        lines = []
        for event in triggering_asset_events[PACKAGE_ASSET]:
            package = event.extra
            regressed = package["verdicts"].get("regressed", 0)
            name = package["name"] or "A profile"
            lines.append(f"{name} is {package['status']}, with {regressed} regressed: {package['uri']}")
        print(*lines, sep="\n")
        return lines

    announce()
