import subprocess

import pytest
import yaml

from airflow_rocprof.core.package import tensile as packaging
from airflow_rocprof.core.package.build import build_package
from airflow_rocprof.core.package.tensile import LogicOptions, make_logic
from airflow_rocprof.core.package.verify import verify_package
from airflow_rocprof.core.util.errors import InputError, SetupError
from airflow_rocprof.core.workloads.tensile import run
from tests.support import COMMAND, ROOT

NAME = "mi300_Cijk_Ailk_Bjlk_SB.yaml"


def sweep(node):
    """The package of two shards of an unbatched GEMM, whose winner files do not fit the logic step."""
    results = []
    for name, sizes in {"a": [8, 16], "b": [32]}.items():
        group = {"BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": [m, 8, 8]} for m in sizes]}]}
        config = {
            "GlobalParameters": {"PinClocks": True, "PerformanceMetric": "CUEfficiency"},
            "BenchmarkProblems": [[{"DataType": "s"}, group]],
            "LibraryLogic": {"ScheduleName": "mi300"},
        }
        node.profile(node.write(f"{name}.yaml", yaml.safe_dump(config)), profiler="none")
        results.append(node.out)
    return build_package([], node.folder / "sweep.rpdb", shard_results=results)[0]


def test_a_sweep_ends_in_one_logic_file_and_its_package_stays(node):
    package, out = sweep(node), node.folder / "logic"
    ran = subprocess.run(
        [COMMAND, "logic", package.as_uri(), "--out", out], capture_output=True, text=True, check=True
    )

    assert (ran.stdout, (out / NAME).read_text()) == (f"{out / NAME}\n", "rows: 3\n")
    assert verify_package(package) == []
    assert "Building the client" not in ran.stderr
    assert node.calls("Tensile")[-1]["env"]["ROCR_VISIBLE_DEVICES"] == ""
    assert "PinClocks" not in (package / "tensile/logic.yaml").read_text()
    assert not list(package.rglob("*_CSVWinner*"))

    with pytest.raises(InputError, match="must not change"):
        make_logic(package, package / "tensile", LogicOptions(), node.settings)
    with pytest.raises(SetupError, match="/nowhere, is not an executable"):
        make_logic(package, out, LogicOptions(build={"tensile_path": "/nowhere"}), node.settings)
    next(package.glob("tensile/*/a@*.csv")).write_text("")
    with pytest.raises(InputError, match=r"differs from its manifest: tensile/2_BenchmarkData/a@\S+\.csv"):
        make_logic(package, out, LogicOptions(), node.settings)


@pytest.mark.parametrize("tree", ["lite-2024", "lite-2026"])
def test_tensilelite_makes_the_logic_too(node, tree):
    node.behave(tensile_tree=tree)
    out = node.folder / "logic"
    assert make_logic(sweep(node), out, LogicOptions(), node.settings) == [str(out / NAME)]
    assert (out / NAME).read_text() == "rows: 3\n"
    assert node.calls("Tensile")[-1]["env"]["ROCR_VISIBLE_DEVICES"] == ""


def test_the_operator_is_safe_on_a_package_of_the_first_release(node, monkeypatch, run_dag):
    with monkeypatch.context() as as_released:
        as_released.setattr(packaging, "_NOT_FOR_LOGIC", ())
        as_released.setattr(run, "stem_for_logic", lambda stem, table: stem)
        package, out = sweep(node), node.folder / "logic"
    assert "PinClocks" in (package / "tensile/logic.yaml").read_text()
    assert list(package.rglob("*_CSVWinner.csv"))

    finished = run_dag(f"""
from airflow.sdk import DAG
from airflow_rocprof.operators import TensileLogicOperator

with DAG(DAG_ID) as dag:
    TensileLogicOperator(task_id="logic", package="{package}", out="{out}")
""")
    assert (finished.xcom("logic"), (out / NAME).read_text()) == ([str(out / NAME)], "rows: 3\n")


@pytest.mark.parametrize(
    ("package", "complaint"),
    [("tests/stored/v1/tiny.rpdb", "has no results of Tensile"), ("docs", "is not a package")],
)
def test_refuses_what_is_no_sweep(node, package, complaint):
    with pytest.raises(InputError, match=complaint):
        make_logic(ROOT / package, node.folder / "logic", LogicOptions(), node.settings)
