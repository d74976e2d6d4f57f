import pytest

pytestmark = pytest.mark.xdist_group("live")


def test_on_demand(live_airflow):
    run = live_airflow.run("rocprof_on_demand", devices="cpu")
    assert run.state == "success", run.xcom("rocprof.status", "error")
