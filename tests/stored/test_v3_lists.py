"""A marker with several decisions, and the plans of a trace and a model, as 1.2 stored them."""

from pathlib import Path

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.plan import Plan, TraceCoverage
from airflow_rocprof.core.runs.markers import acceptance_of
from airflow_rocprof.core.runs.shards import StoredPlan
from airflow_rocprof.core.tuning.servers import is_model
from airflow_rocprof.core.util.documents import read_document

STORED = Path(__file__).with_name("v3")


def test_a_marker_has_each_decision():
    acceptance = acceptance_of(STORED / "night.csv")

    assert {shape.m for shape in acceptance.subjects} == {64, 128}
    assert [(each.accepted_by, each.reason, each.shapes) for each in acceptance.decisions] == [
        ("perf", "The old kernel gave wrong results.", ["s NN m=64 n=8 batch=1 k=8"]),
        ("release", "No model uses it.", ["s NN m=128 n=8 batch=1 k=8"]),
    ]


def test_a_models_plan_has_shards_with_the_names_of_its_layers():
    plan = StoredPlan(STORED / "model-plan")

    first, *_ = read_benchmark(plan.file_of("Tiny-1.5B_00")).calls
    assert is_model(plan.benchmark.format)
    assert (first.label, first.shape.m, first.call_count) == ("qkv_proj", 32, 3)
    assert "bias_vector=1" in first.shape.problem_key


def test_a_plan_says_what_its_trace_leaves_out():
    benchmark = read_document(Plan, STORED / "trace-plan.json").benchmark

    assert benchmark.coverage == TraceCoverage(3, 70_000, 2, 60_000, 0, 0)
    assert "with 86% of their time" in benchmark.unlisted()[0]
