"""The operators. Import them from here: the modules below are private."""

from airflow_rocprof.operators.ab import AbProfileOperator, AbVerdictOperator
from airflow_rocprof.operators.analysis import (
    HistoryOperator,
    RankOperator,
    RocprofComputeAnalyzeOperator,
    TensileLogicOperator,
    TimelineOperator,
)
from airflow_rocprof.operators.bisect import BisectOperator
from airflow_rocprof.operators.package import PackageOperator, RpdbMergeOperator
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.operators.regression import RegressionCheckOperator
from airflow_rocprof.operators.split import BenchmarkSplitOperator

__all__ = [
    "AbProfileOperator",
    "AbVerdictOperator",
    "BenchmarkSplitOperator",
    "BisectOperator",
    "GpuProfileOperator",
    "HistoryOperator",
    "PackageOperator",
    "RankOperator",
    "RegressionCheckOperator",
    "RocprofComputeAnalyzeOperator",
    "RpdbMergeOperator",
    "TensileLogicOperator",
    "TimelineOperator",
]
