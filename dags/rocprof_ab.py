"""Is build B slower than build A? Choose two in the trigger form, and read the answer in the run's report.

These builds need no GPU: they are NumPy's OpenBLAS, held to the kernels of three generations of x86 CPUs.
For GPUs, drop `devices`, and list builds such as `Build(name="7.2", rocm_path="/opt/rocm-7.2.0")`.
"""

from pathlib import Path

from airflow_rocprof.pipeline import Build, TriggerForm, ab_dag

BENCHMARKS = Path(__file__).parent / "benchmarks"

haswell, sandybridge, nehalem = (
    Build(name=core, env={"OPENBLAS_CORETYPE": core}) for core in ("Haswell", "Sandybridge", "Nehalem")
)

dag = ab_dag(
    "rocprof_ab",
    BENCHMARKS / "example.yaml",
    a=haswell,
    b=nehalem,
    builds=[sandybridge],
    devices="cpu",
    device_count=2,
    form=TriggerForm(benchmark_roots=[BENCHMARKS], profilers=[]),
    dag_args={"doc_md": __doc__, "is_paused_upon_creation": False},
)
