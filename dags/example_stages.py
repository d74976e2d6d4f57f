"""The stages as single operators, on two CPU cores: split, profile, merge, compare and package.

Unlike `benchmark_group`, this stops at the first failed shard, and measures no suspect again.
"""

from pathlib import Path

from airflow.sdk import DAG

from airflow_rocprof.operators import (
    BenchmarkSplitOperator,
    GpuProfileOperator,
    PackageOperator,
    RegressionCheckOperator,
    RpdbMergeOperator,
)

HISTORY = "{{ var.value.get('rocprof_stages_dir', '~/rocprof-results/stages') }}"
NIGHT = "{{ dag_run.run_after | ts_nodash }}"
PLAN, SHARDS, MERGED = (f"{HISTORY}/work/{NIGHT}/{name}" for name in ("plan", "shards", "merged.db"))
PACKAGE = f"{HISTORY}/{NIGHT}.rpdb"

with DAG("example_stages", schedule=None, tags=["rocprof", "example"], doc_md=__doc__) as dag:
    split = BenchmarkSplitOperator(
        task_id="split",
        benchmark=Path(__file__).parent / "benchmarks" / "example.yaml",
        out=PLAN,
        shards=2,
        single_kernel=True,
    )
    profile = GpuProfileOperator.partial(task_id="profile", results_dir=SHARDS, devices="cpu").expand(
        shard=split.output
    )
    merge = RpdbMergeOperator(task_id="merge", results_dir=SHARDS, out=MERGED)
    package = PackageOperator(
        task_id="package", inputs=merge.output, results_dir=SHARDS, plan_dir=PLAN, out=PACKAGE
    )
    # A CPU's timings jump too much to fail on.
    compare = RegressionCheckOperator(
        task_id="compare", current=PACKAGE, baseline=HISTORY, on_regression="warn"
    )

    profile >> merge >> package >> compare
