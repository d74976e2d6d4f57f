"""The copy of a shard that Tensile runs: one group at a time, on the one GPU that it sees."""

from typing import Any

from airflow_rocprof.core.benchmarks.tensile.config import PROBLEMS, Group, TensileConfig

_GLOBALS = "GlobalParameters"
_LATER_STEPS = ("LibraryLogic", "LibraryClient")
# Changed only where a config sets them: each value is the default, and not every tree knows every name.
_DEFAULTS = {
    "ParallelGpuExecution": 1,
    "PinClocks": False,  # It would address rocm-smi's GPU 0, whoever holds that.
    "SortProblems": False,  # Some rows can only be told apart by their order.
    "BenchmarkProblemsPath": "1_BenchmarkProblems",
    "BenchmarkDataPath": "2_BenchmarkData",
}


def derive(config: TensileConfig, group: Group, cpu_count: int) -> dict[str, Any]:
    document = {key: value for key, value in config.document.items() if key not in _LATER_STEPS}
    document[_GLOBALS] = _given(config) | _changes(config, cpu_count)
    document[PROBLEMS] = [[group.problem_type, *([group.settings] if group.settings else [])]]
    return document


def overrides(config: TensileConfig, cpu_count: int) -> dict[str, str]:
    """What ``derive`` changes, for the record."""
    given = _given(config)
    changed = {
        name: f"{value} (was {given.get(name, 'not set')})"
        for name, value in _changes(config, cpu_count).items()
        if given.get(name) != value
    }
    return changed | {step: "removed" for step in _LATER_STEPS if step in config.document}


def _given(config: TensileConfig) -> dict[str, Any]:
    return config.document.get(_GLOBALS) or {}


def _changes(config: TensileConfig, cpu_count: int) -> dict[str, Any]:
    given = _given(config)
    changes = {"Device": 0} | {name: value for name, value in _DEFAULTS.items() if name in given}
    threads = given.get("CpuThreads")
    if not (isinstance(threads, int) and 0 <= threads <= cpu_count):
        changes["CpuThreads"] = cpu_count
    if given.get("PerformanceMetric") == "CUEfficiency":
        changes["CSVExportWinner"] = True  # Speeds per compute unit give no time by themselves.
    return changes
