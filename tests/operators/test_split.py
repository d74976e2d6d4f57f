import json
import uuid
from types import SimpleNamespace

import pytest
from airflow.sdk import ObjectStoragePath
from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem

from airflow_rocprof._airflow_compat import AirflowFailException
from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.measurements import Measurement, write_measurements
from airflow_rocprof.operators import BenchmarkSplitOperator
from tests.core.benchmarks.models import LLAMA_70B
from tests.support import EXAMPLE


def execute(**arguments):
    context = {"ti": SimpleNamespace(xcom_push=lambda key, value: None)}
    return BenchmarkSplitOperator(task_id="split", **arguments).execute(context)


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setitem(vars(attach("memory")), "fs", MemoryFileSystem())
    root = ObjectStoragePath(f"memory://{uuid.uuid4().hex}/folder")
    (root / "example.yaml").write_bytes(EXAMPLE.read_bytes())
    return root


def test_templated_arguments_give_a_list_to_map_over(run_dag, tmp_path):
    run = run_dag(f"""
        from airflow.sdk import DAG, task
        from airflow_rocprof.operators import BenchmarkSplitOperator

        @task
        def size_of(shard):
            return len(open(shard).read())

        with DAG(DAG_ID, params={{"count": 2, "once": True}}) as dag:
            split = BenchmarkSplitOperator(
                task_id="split",
                benchmark={str(EXAMPLE)!r},
                out={str(tmp_path)!r} + "/{{{{ dag.dag_id }}}}",
                shards="{{{{ params.count }}}}",
                single_kernel="{{{{ params.once }}}}",
            )
            size_of.expand(shard=split.output)
    """)
    assert run.xcom("split") == [str(tmp_path / run.dag_id / f"example_0{index}.yaml") for index in (0, 1)]
    assert run.states("size_of") == ["success"] * 2


def test_in_a_store_an_older_split_is_replaced_and_other_files_stay(bucket):
    arguments = {"benchmark": f"{bucket}/example.yaml", "out": f"{bucket}/plan"}
    assert len(execute(sizes_per_shard=1, **arguments)) == 12
    (bucket / "plan/example_42.yaml").write_text("mine")
    assert execute(devices=[3, 1], **arguments) == [f"{bucket}/plan/example_gpu{n}.yaml" for n in (3, 1)]
    names = {path.name for path in (bucket / "plan").iterdir()}
    assert names == {"example_gpu1.yaml", "example_gpu3.yaml", "example_42.yaml", "plan.json"}


def test_a_models_folder_in_a_store_brings_the_file_with_its_quantization(bucket, tmp_path):
    (bucket / "Llama-3.1-70B/config.json").write_text(json.dumps(LLAMA_70B))
    (bucket / "Llama-3.1-70B/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')

    [shard] = execute(benchmark=f"{bucket}/Llama-3.1-70B", out=tmp_path, shards=1, tp=8, tokens=32)

    assert shard.endswith("/Llama-3.1-70B_00.csv")
    assert {(s.data_type, s.m) for s in read_benchmark(tmp_path / shard).shapes()} >= {("f8", 1280)}


def test_timings_come_from_a_package_in_a_store(bucket, tmp_path):
    write_measurements(
        [Measurement(shape, 1e9) for shape in read_benchmark(EXAMPLE).shapes()], tmp_path / "m"
    )
    (bucket / "last.rpdb/measurements.csv").write_bytes((tmp_path / "m").read_bytes())
    (bucket / "last.rpdb/manifest.json").write_text("{}")
    execute(benchmark=EXAMPLE, out=tmp_path, shards=3, single_kernel=True, timings=f"{bucket}/last.rpdb")
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert plan["timings"] == "last.rpdb"
    assert [shard["estimated_seconds"] for shard in plan["shards"]] == [4, 4, 4]


def test_unreadable_timings_cost_only_the_balance(tmp_path):
    execute(benchmark=EXAMPLE, out=tmp_path, shards=2, timings=tmp_path / "gone.rpdb")
    assert json.loads((tmp_path / "plan.json").read_text())["timings"] is None


def test_a_plan_too_long_to_map_over_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "11")
    with pytest.raises(AirflowFailException, match=r"12 shards.*Raise sizes_per_shard.*max_map_length"):
        execute(benchmark=EXAMPLE, out=tmp_path / "out", sizes_per_shard=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({}, "exactly one"), ({"shards": "many"}, "shards"), ({"shards": "0"}, "1 or more")],
)
def test_wrong_arguments_fail_without_a_retry(tmp_path, arguments, cause):
    with pytest.raises(AirflowFailException, match=cause):
        execute(benchmark=EXAMPLE, out=tmp_path, **arguments)


def test_a_pattern_in_a_store_is_one_benchmark(bucket, tmp_path):
    for rank in "01":
        (bucket / f"rank{rank}.csv").write_text("8,4,2\n")
    [shard] = execute(benchmark=f"{bucket}/rank*.csv", out=tmp_path, shards=1, data_type="bf16")
    shapes = read_benchmark(tmp_path / shard).shapes()
    assert [(shape.data_type, count) for shape, count in shapes.items()] == [("b", 2)]
