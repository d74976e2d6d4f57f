"""Whoever triggers a DAG chooses among what its author allowed."""

import re

import pytest

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.pipeline import benchmark_dag
from airflow_rocprof.pipeline.form import (
    TriggerForm,
    choose_profiler,
    devices_pattern,
    find_benchmark,
    narrow_devices,
)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "benchmarks/llm").mkdir(parents=True)
    (tmp_path / "benchmarks/llm/a b.yaml").touch()
    (tmp_path / "secret.yaml").touch()
    (tmp_path / "benchmarks/link.yaml").symlink_to(tmp_path / "secret.yaml")
    for model, config in (("Qwen3-8B", "benchmarks/llm/a b.yaml"), ("leaky", "secret.yaml")):
        (tmp_path / "benchmarks" / model).mkdir()
        (tmp_path / "benchmarks" / model / "config.json").symlink_to(tmp_path / config)
    return tmp_path / "benchmarks"


def test_a_benchmark_is_found_in_any_root_by_either_path(root, tmp_path):
    file = str(root / "llm/a b.yaml")

    assert find_benchmark("llm/a b.yaml", [tmp_path / "none", root]) == file
    assert find_benchmark(file, [root]) == file


def test_a_models_folder_gives_its_config_which_keeps_the_folders_name(root):
    assert find_benchmark("Qwen3-8B", [root]) == str(root / "Qwen3-8B/config.json")


@pytest.mark.parametrize(
    "choice", ["../secret.yaml", "{outside}", "link.yaml", "llm", "leaky", "gone.yaml", "a\0b"]
)
def test_nothing_outside_the_roots_can_be_named(root, choice):
    with pytest.raises(InputError, match="benchmark_roots"):
        find_benchmark(choice.format(outside=root.parent / "secret.yaml"), [root])


@pytest.mark.parametrize(
    ("choice", "authors", "expected"),
    [
        ("auto", "auto", ("auto", 3)),
        ("auto", "1,2,5", ("1,2,5", 3)),
        ("5, 2", "1,2,5", ("5, 2", 2)),
        ("7", "auto", ("7", 1)),
        ("0,1,2,3", "0,1,2,3", ("0,1,2,3", 3)),
        ("cpu", "1,2,5", ("cpu", 3)),
    ],
)
def test_the_form_narrows_the_devices(choice, authors, expected):
    assert narrow_devices(TriggerForm(allow_cpu=True), choice, authors, 3) == expected
    assert re.search(devices_pattern(TriggerForm(allow_cpu=True), authors), choice)


@pytest.mark.parametrize(
    ("choice", "authors"),
    [("0,1,2,3", "auto"), ("0", "1,2,5"), ("cpu", "auto"), ("auto", "cpu"), ("x", "auto")],
)
def test_the_form_never_widens_them(choice, authors):
    with pytest.raises(InputError, match=repr(choice)):
        narrow_devices(TriggerForm(), choice, authors, 3)


@pytest.mark.parametrize(
    ("choice", "authors"),
    [
        ("0", "1,2,5"),
        ("12", "1,2"),
        ("cpu", "auto"),
        ("auto", "cpu"),
        ("0", "cpu"),
        ("0,", "auto"),
        ("", "auto"),
    ],
)
def test_airflow_refuses_other_devices_before_a_run_starts(choice, authors):
    dag = benchmark_dag("form", "gemms.csv", devices=authors, form=TriggerForm())
    dag.params.validate()

    with pytest.raises(Exception, match="does not match"):
        dag.params["devices"] = choice


@pytest.mark.parametrize("form", ["TriggerForm(allow_cpu=True)", "TriggerForm()", "None"])
def test_only_a_dag_that_takes_cpu_advises_it(run_dag, tmp_path, monkeypatch, form):
    monkeypatch.setenv("AIRFLOW__ROCPROF__SYSROOT", str(tmp_path))
    run = run_dag(f"""
        from airflow.sdk import DAG
        from airflow_rocprof.pipeline.form import TriggerForm, add_form
        from airflow_rocprof.sensors import GpuAvailableSensor

        with DAG(DAG_ID) as dag:
            GpuAvailableSensor(task_id="wait")
        if {form}:
            add_form(dag, {form}, "gemms.csv", "auto", None, {{}})
    """)

    cause = run.xcom("wait", "error")
    assert ("No usable AMD GPU" in cause, "'cpu'" in cause) == (True, "allow_cpu" in form)


def test_only_an_offered_profiler_can_be_chosen():
    assert choose_profiler(TriggerForm(), "none") == "none"
    assert choose_profiler(TriggerForm(), "default") is None
    with pytest.raises(InputError, match="does not offer"):
        choose_profiler(TriggerForm(), "my-driver")
