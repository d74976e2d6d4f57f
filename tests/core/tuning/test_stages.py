"""Tunings with real processes, from the plan to the package."""

import json

import pytest

from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.package.build import build_package
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.ranking.rank import rank_run
from airflow_rocprof.core.ranking.roofline import RankOptions
from airflow_rocprof.core.tuning.sharing import share_out
from airflow_rocprof.core.tuning.stages import TuneOptions, judge_tuning, tune_shard
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.store import LOCAL
from tests.containers import HOSTS_FILES, bwrap
from tests.standins import BIN


def test_a_lost_shard_and_a_crash_cost_only_their_shapes(node):
    node.behave(solutions=json.dumps({"8": [100, [40, 50]]}))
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
    searched = next((results / first.name).glob("out/*search/tuning.txt"))
    assert (package / "tuning.txt").read_text() == searched.read_text()
    report = (package / "report.html").read_text()
    assert "1 entry passed the check" in report
    assert 'class="verdict bad"' in report
    assert [each.timing.ns for each in rank_run(LOCAL, package, RankOptions()).shapes] == [5e4]


def tuned(node, benchmark, **request):
    plan_dir, results = node.folder / "plan", node.folder / "shards"
    (shard,) = split_benchmark(benchmark, plan_dir, SplitOptions(shards=1), divide=share_out).shards
    request = ProfileRequest(
        shard=plan_dir / shard.file, build=Build(path=[BIN.with_name("tuning")]), **request
    )
    tune_shard(request, results / shard.name, node.settings, options=TuneOptions(max_rounds=3))
    return judge_tuning(results, 0.03, plan_dir=plan_dir)


def test_a_tuning_script_is_tuned_with_our_loops_and_a_crash_in_a_search_costs_one_shape(node):
    node.behave(rocm="6.4", solutions=json.dumps({"8": [100, 50], "16": [10, 5, None]}))
    line = "hipblaslt-bench -m {} -n 8 -k 8 --algo_method all --iters 1000000 --cold_iters 1000000 -v\n"

    comparison = tuned(node, node.write("tune.sh", line.format(8) + line.format(16)))

    assert [(each.shape.m, each.solution_after) for each in comparison.tuning.shapes] == [(8, "2")]
    assert [each.subject.m for each in comparison.verdicts if each.verdict == "missing"] == [16]
    assert [len(line.split(",")) for line in comparison.tuning.text.splitlines()] == [1, 37]
    assert not any("1000000" in call["argv"] for call in node.calls("hipblaslt-bench"))


@pytest.mark.parametrize(
    ("habits", "error"),
    [
        ({"rocm": "6.2"}, "wrote no entry that can be read"),
        ({"rocm": "6.4", "bench": "wide-rows"}, "wrote no entry that can be read"),
        ({"bench": "other-library"}, "ignored the file"),
    ],
)
def test_a_file_that_cannot_work_is_an_error(node, habits, error):
    node.behave(solutions=json.dumps({"8": [100, 50]}), **habits)
    adaptive = {"extra_args": "--adaptive"}  # The search must do without it.

    comparison = tuned(node, node.write("model.csv", "m,n,k\n8,8,8\n"), workload_options=adaptive)

    assert (comparison.passed, comparison.tuning.text) == (False, "")
    assert error in comparison.tuning.errors[0]


def test_a_wrong_winner_costs_only_its_entry(node):
    node.behave(solutions=json.dumps({"8": [100, 50], "16": [100, 110, 50]}), bench="wrong-2")

    comparison = tuned(node, node.write("model.csv", "m,n,k\n8,8,8\n16,8,8\n"))

    right, wrong = comparison.tuning.shapes
    assert (comparison.passed, comparison.tuning.entries) == (True, 1)
    assert (right.shape.m, right.verified, right.apis) == (16, True, {"C": True, "C++": True})
    assert "Solution 2 failed the check of its result" in wrong.reason


def test_a_gain_is_undecided_beside_another_process_and_failed_if_its_shard_failed(node):
    node.behave(solutions=json.dumps({"8": [100, 50]}))
    assert tuned(node, node.write("model.csv", "m,n,k\n8,8,8\n")).passed
    (file,) = node.folder.glob("shards/*/result.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"disturbed": "Process 7 used the GPU."}))

    comparison = judge_tuning(node.folder / "shards", 0.03, plan_dir=node.folder / "plan")

    assert (comparison.outcome, comparison.tuning.entries) == ("undecided", 1)
    assert "Process 7 used the GPU. Measure again on an idle GPU." in comparison.message()

    file.write_text(json.dumps(json.loads(file.read_text()) | {"disturbed": "", "status": "failed"}))
    comparison = judge_tuning(node.folder / "shards", 0.03, plan_dir=node.folder / "plan")

    assert comparison.outcome == "failed"
    assert f"but {file.parent.name} failed." in comparison.message()


def test_an_image_that_would_void_the_tuning_is_refused(node):
    image = bwrap(*HOSTS_FILES, "--setenv", "HIPBLASLT_TUNING_MODE", "cache")
    build = Build(path=[BIN.with_name("tuning")], launcher=image)
    request = ProfileRequest(shard=node.write("list.csv", "m,n,k\n8,8,8\n"), build=build)

    with pytest.raises(InputError, match="Unset HIPBLASLT_TUNING_MODE"):
        tune_shard(request, node.folder / "out", node.settings)
