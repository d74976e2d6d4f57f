"""Split, profile, package and compare GEMM benchmarks on AMD GPUs with Apache Airflow."""

# Nothing is imported here: the stage commands load this package and must start without Airflow.
__version__ = "1.0.0"
