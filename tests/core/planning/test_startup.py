"""Plans go by the start-up that an earlier night measured."""

import pytest
from msgspec.structs import replace

from airflow_rocprof.core.package.build import build_package
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import plan_split
from airflow_rocprof.core.runs.run import open_timings


def test_a_plan_adds_the_start_up_of_the_package_that_gives_its_timings(node):
    shard = node.write("list.csv", "m,n,k\n8,8,8\n16,8,8\n24,8,8\n32,8,8\n")
    result = node.profile(shard, workload="rocblas-bench", workload_options={"seconds": 1e-4})
    assert 0 < result.start_seconds < result.lease_seconds / 2
    timings = open_timings(build_package([str(node.out)], node.folder / "night.rpdb")[0])

    def estimate(workload="rocblas-bench", **changes):
        known = timings._replace(results=[replace(*timings.results, **changes)])
        (planned,) = plan_split(shard, SplitOptions(shards=1, workload=workload), known).plan.shards
        return planned.estimated_seconds

    calls = estimate(start_seconds=0)
    assert estimate() == pytest.approx(calls + 6 * result.start_seconds, abs=1e-3)
    assert estimate(start_seconds=None) == pytest.approx(calls + 6 * 4)
    assert estimate("hipblaslt-bench") == pytest.approx(calls + 5)

    # Where each call had processes of its own, twice the shapes start twice as many.
    unbatched = {"overrides": {"--yaml": "Not used."}, "start_seconds": 5}
    assert estimate(**unbatched) == pytest.approx(calls + 30)
    assert estimate(**unbatched, measured_shapes=2) == pytest.approx(calls + 60)
