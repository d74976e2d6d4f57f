"""A model's whole list on two GPUs, by the command and then by the DAG, with the real hipblaslt-bench."""

from pathlib import Path

from airflow_rocprof.core.model.manifest import read_manifest
from tests.rocm.host import QUICK
from tests.support import cli, recorded


def test_both_measure_every_shape_and_the_second_is_compared_with_the_first(rocm, run_dag):
    benchmark, out = recorded("gemm-lists/aiter_gptoss_bf16_untuned_gemm.csv"), rocm.folder / "out"
    quickly = ("--workload-option", f"seconds={QUICK['seconds']}")

    first = cli("run", benchmark, "--out", out, "--devices", "0,1", *quickly).stdout.splitlines()[-1]
    run = run_dag(f"""
        from airflow_rocprof.pipeline import benchmark_dag
        dag = benchmark_dag(DAG_ID, {str(benchmark)!r}, results_root={str(out)!r}, devices="0,1",
            profile_args={{"workload_options": {QUICK!r}}})
    """)

    assert run.state == "success"
    by_command, by_dag = (read_manifest(Path(each)) for each in (first, run.xcom("rocprof.package")["uri"]))
    for manifest in (by_command, by_dag):
        assert (manifest.status, len(manifest.shards)) == ("complete", 2)
        assert sum(shard.result.measured_shapes for shard in manifest.shards) == 89
    assert {shard.result.device.index for shard in by_command.shards} == {0, 1}
    assert by_dag.comparison.counts()["unchanged"] == 89
