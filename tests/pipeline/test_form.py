"""Whoever triggers a DAG chooses among what its author allowed."""

import pytest

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.pipeline.form import TriggerForm, choose_profiler, find_benchmark, narrow_devices


@pytest.fixture
def root(tmp_path):
    (tmp_path / "benchmarks/llm").mkdir(parents=True)
    (tmp_path / "benchmarks/llm/a b.yaml").touch()
    (tmp_path / "secret.yaml").touch()
    (tmp_path / "benchmarks/link.yaml").symlink_to(tmp_path / "secret.yaml")
    return tmp_path / "benchmarks"


def test_a_benchmark_is_found_in_any_root_by_either_path(root, tmp_path):
    file = str(root / "llm/a b.yaml")

    assert find_benchmark("llm/a b.yaml", [tmp_path / "none", root]) == file
    assert find_benchmark(file, [root]) == file


@pytest.mark.parametrize("choice", ["../secret.yaml", "{outside}", "link.yaml", "llm", "gone.yaml", "a\0b"])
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
        ("cpu", "1,2,5", ("cpu", 3)),
    ],
)
def test_the_form_narrows_the_devices(choice, authors, expected):
    assert narrow_devices(TriggerForm(allow_cpu=True), choice, authors, 3) == expected


@pytest.mark.parametrize(
    ("choice", "authors"),
    [("0,1,2,3", "auto"), ("0", "1,2,5"), ("cpu", "auto"), ("auto", "cpu"), ("x", "auto")],
)
def test_the_form_never_widens_them(choice, authors):
    with pytest.raises(InputError, match=repr(choice)):
        narrow_devices(TriggerForm(), choice, authors, 3)


def test_only_an_offered_profiler_can_be_chosen():
    assert choose_profiler(TriggerForm(), "none") == "none"
    assert choose_profiler(TriggerForm(), "default") is None
    with pytest.raises(InputError, match="does not offer"):
        choose_profiler(TriggerForm(), "my-driver")
