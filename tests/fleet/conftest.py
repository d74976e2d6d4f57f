import os

import pytest

from airflow_rocprof.storage.objects import open_store
from tests.fleet.cluster import Cluster
from tests.fleet.hosts import MI210
from tests.fleet.packages import Package
from tests.fleet.runs import Airflow
from tests.support import EXAMPLE, SHARED


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The store is running, and nothing else yet."""
    with Cluster(tmp_path_factory.mktemp("fleet").resolve()) as cluster:
        cluster.start_store()
        yield cluster


@pytest.fixture(scope="session")
def airflow(cluster):
    """The whole installation: hosts a and b with two GPUs each, and one worker without any."""
    if not (SHARED / "data").is_dir():
        pytest.fail("The stand-in for rocprofv3 replays the recorded data, which is not in ../shared/data.")
    cluster.start_airflow()
    cluster.start_worker("no-gpu", host="no-gpu")
    for host in "ab":
        cluster.start_worker(host, host=host, gpus=[MI210] * 2, queues=["gpu", "mi210", host])
    store, key = open_store("s3://store@rocprof/benchmarks/example.yaml")
    store.put_file(os.fspath(EXAMPLE), key)
    airflow = Airflow(cluster)
    airflow.wait_for_dags()
    return airflow


@pytest.fixture
def package_of(tmp_path):
    """Download the package that a task of a run wrote."""
    return lambda run, task="package": Package(run.xcom(task)["uri"], tmp_path)
