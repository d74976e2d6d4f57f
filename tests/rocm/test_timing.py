"""The passes of the real hipblaslt-bench over a shard: batches, hangs, and a log's own settings."""

import re

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from tests.rocm.host import OLDER, ONE_CALL, squares
from tests.support import recorded


def test_runs_every_call_of_a_servers_log_in_few_processes(rocm):
    shard = recorded("bench-logs/hipblaslt_shapes_llama3.1-8b.yaml")
    result = rocm.profile(shard, profiler="none", workload_options=ONE_CALL)

    assert result.status == "complete", result.error
    assert {row.shape: row.call_count for row in rocm.measurements} == read_benchmark(shard).shapes()
    assert len(result.commands) == 1


def test_a_logs_solution_runs_only_when_asked_for(rocm):
    call = "-m 512 -n 256 -k 128 -r f64_r --compute_type f64_r"
    done, _ = rocm.run("hipblaslt-bench", *call.split(), "--requested_solution", 2, "--print_kernel_info")
    chosen, other, *_ = re.findall(r"Solution index: (\d+)", done.stdout)
    shard = rocm.write("calls.log", f"hipblaslt-bench {call} --algo_method index --solution_index {other}\n")

    for keep, solution, mark in ((False, chosen, "timer"), (True, other, "pinned")):
        result = rocm.profile(shard, profiler="none", workload_options=ONE_CALL | {"keep_solution": keep})
        assert [(row.solution, row.method.endswith(mark)) for row in rocm.measurements] == [(solution, True)]
        assert ("solution_index" in result.overrides) != keep


@pytest.mark.parametrize(
    ("release", "scratch", "cause"), [(OLDER, "s", "With --yaml"), (None, "a b", "' ' in the scratch")]
)
def test_says_so_when_it_must_use_single_calls(rocm, release, scratch, cause):
    rocm.use(release or rocm.release)
    rocm.configure(scratch_dir=rocm.folder / scratch)
    result = rocm.profile(squares(rocm, 3), profiler="none", workload_options=ONE_CALL)

    assert (result.status, len(rocm.measurements)) == ("complete", 3)
    assert cause in result.overrides["--yaml"]


def test_a_hang_costs_only_itself(rocm):
    rocm.gpu(fault="hang@128")
    result = rocm.profile(squares(rocm, 3), profiler="none", workload_options=ONE_CALL, silence_timeout=10)

    assert [row.shape.m for row in rocm.measurements] == [64, 192]
    assert "hung, and was stopped after" in result.missing[0].reason
    assert result.error.startswith("The command was silent for 10 s")
    assert (result.exit_status, result.retryable) == (None, True)


def test_a_timeout_keeps_the_timings_of_an_unfinished_process(rocm):
    rocm.gpu(fault="hang@192")
    result = rocm.profile(squares(rocm, 4), profiler="none", workload_options=ONE_CALL, timeout=10)

    assert [row.shape.m for row in rocm.measurements] == [64, 128]
    assert "timed out" in result.error
