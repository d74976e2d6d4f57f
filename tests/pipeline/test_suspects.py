from datetime import timedelta
from itertools import chain
from pathlib import Path

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.comparisons import Comparison
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.util.documents import read_document
from tests.nights import START, Nightly, package_name, rows, write_result
from tests.support import EXAMPLE


def test_the_worst_suspects_are_measured_again_and_decide_the_verdict(run_dag, tmp_path):
    # Under this name the planned shards take the names that second measurements would have.
    plan = split_benchmark(EXAMPLE, tmp_path / "plan", SplitOptions(sizes_per_shard=4, name="recheck"))
    shapes = [list(read_benchmark(tmp_path / "plan" / shard.file).shapes()) for shard in plan.shards]
    first, second, lost = shapes[0], shapes[1], list(chain(*shapes[2:]))
    history = Nightly(tmp_path / "gemms")
    for _ in range(3):
        history.run(shapes=first + second + lost)
    write_result(tmp_path / "shards" / plan.shards[0].name, rows({0: 3, 1: 1.2}, shapes=first), card=4)
    write_result(tmp_path / "shards" / plan.shards[1].name, rows({0: 2}, shapes=second), card=5)
    # An earlier try of the run measured more, and saw no slowdown. This try's result is the later one.
    write_result(tmp_path / "rechecks" / "z_earlier", rows({1: 5}, shapes=second))
    later = {"finished_at": START + timedelta(hours=1)}
    write_result(tmp_path / "rechecks" / "a", rows(shapes=first[:1]), **later)
    write_result(tmp_path / "rechecks" / "b", rows({0: 2}, shapes=second[:1]), **later)

    run = run_dag(f"""
        from pathlib import Path
        from airflow.sdk import DAG
        from airflow_rocprof.operators.regression import RegressionCheckOperator
        from airflow_rocprof.pipeline.tasks import SuspectsOperator

        root = Path({str(tmp_path)!r})
        shared = dict(plan_dir=root / "plan", package=root / "gemms" / {package_name(3)!r})
        with DAG(DAG_ID) as dag:
            for task_id, history in ("compare", "gemms"), ("first_night", "absent"):
                SuspectsOperator(task_id=task_id, results_dir=root / "shards", history=root / history,
                    out=root / "suspects", max_suspects=2, device_count=3, **shared)
            SuspectsOperator(task_id="of_kernels", results_dir=root / "shards", history=root / "gemms",
                out=root / "unused", device_count=3, of="kernels", **shared)
            RegressionCheckOperator(task_id="verdict", current=root / "shards", baseline=root / "gemms",
                rechecks_dir=root / "rechecks", out=root / "verdicts.json", on_regression="warn", **shared)
    """)

    assert run.state == "success"
    assert run.xcom("first_night") == run.xcom("of_kernels") == []
    suspects = run.xcom("compare")
    assert (
        [list(read_benchmark(Path(each["shard"])).shapes()) for each in suspects]
        == [
            second[:1],  # It loses more time, though its change is smaller.
            first[:1],
        ]
    )
    assert [each["avoid_devices"] for each in suspects] == [["node/card5"], ["node/card4"]]
    assert {each["device_model"] for each in suspects} == {"MI300X"}
    assert not {Path(each["shard"]).stem for each in suspects} & {shard.name for shard in plan.shards}
    comparison = read_document(Comparison, Path(run.xcom("verdict")["uri"]))
    outcome = {entry.subject: (entry.verdict, entry.recheck) for entry in comparison.verdicts}
    assert outcome[first[0]] == ("unchanged", "cleared")
    assert outcome[first[1]] == ("regressed", None)
    assert outcome[second[0]] == ("regressed", "confirmed")
    assert outcome[second[1]] == ("unchanged", None)
    assert {entry.subject for entry in comparison.ranked("missing")} == set(lost)
