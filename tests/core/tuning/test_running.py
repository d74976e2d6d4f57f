"""Tunings with real processes, from the plan to the package."""

import json

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.packaging import build_package
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.tuning.judging import judge_tuning
from airflow_rocprof.core.tuning.options import TuneOptions
from airflow_rocprof.core.tuning.running import tune_shard
from airflow_rocprof.core.tuning.sharing import share_out
from tests.standins import BIN


def test_a_lost_shard_and_a_crash_cost_only_their_shapes(node):
    node.behave(solutions=json.dumps({"8": [100, 50]}))
    benchmark = node.write("model.csv", "m,n,k,call_count\n8,8,8,30\n16,8,8,20\n24,8,8,10\n")
    plan_dir, results = node.folder / "plan", node.folder / "shards"
    first = split_benchmark(benchmark, plan_dir, SplitOptions(shards=2), divide=share_out).shards[0]
    request = ProfileRequest(shard=plan_dir / first.file, build=Build(path=[BIN.with_name("tuning")]))

    result = tune_shard(request, results / first.name, node.settings, options=TuneOptions(max_rounds=3))
    comparison = judge_tuning(results, 0.03, plan_dir=plan_dir)
    package, manifest = build_package(
        [],
        node.folder / "p.rpdb",
        shard_results=[results / first.name],
        plan_dir=plan_dir,
        comparison=comparison,
    )

    assert (result.status, manifest.status) == ("failed", "partial")
    assert sorted(entry.shape.m for entry in manifest.missing) == [16, 24]
    assert [(each.shape.m, each.before_ns, each.after_ns) for each in comparison.tuning.shapes] == [
        (8, 1e5, 5e4)
    ]
    searched = next((results / first.name).glob("out/*build2/tuning.txt"))
    assert (package / "tuning.txt").read_text() == searched.read_text()
    assert "1 entry passed the check" in (package / "report.html").read_text()
