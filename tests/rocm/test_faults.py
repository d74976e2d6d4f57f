"""Calls that the real programs fail, change or cannot check, and what a result then says."""

import pytest

from tests.rocm.host import OLDER, ONE_CALL, read_launches, squares
from tests.support import recorded


def profile(rocm, shard, options=(), **request):
    shard = recorded(f"failing-inputs/{shard}") if isinstance(shard, str) else shard
    return rocm.profile(shard, profiler="none", workload_options=ONE_CALL | dict(options), **request)


def reasons(result):
    return {entry.shape.m: entry.reason for entry in result.missing}


def test_a_rocblas_call_that_failed_is_no_timing(each_rocm):
    each_rocm.with_few_rocblas_kernels()
    result = profile(each_rocm, "rocblas-failed-call-timed/in.log", {"keep_solution": True})

    assert (each_rocm.measurements, result.retryable) == ([], False)
    assert "rocblas_status_invalid_value" in reasons(result)[88]
    assert "rocblas_status_invalid_value" in reasons(result)[1024]
    assert "only checks an index" in reasons(result)[1000]


@pytest.mark.parametrize("options", [{}, {"one_pass": True}])
def test_a_rocblas_without_its_kernels_does_not_look_fast(rocm, options):
    rocm.use(OLDER)
    for file in rocm.with_few_rocblas_kernels().glob("*co"):
        file.unlink()
    shard = rocm.write("list.csv", "m,n,k,type\n64,64,64,f32\n128,64,64,i8\n")
    result = profile(rocm, shard, options, workload="rocblas-bench")

    assert rocm.measurements == []
    assert all("instead of rocblas_status_success" in reason for reason in reasons(result).values())


def test_a_hipblaslt_without_its_kernels_does_not_look_fast(rocm):
    (folder := rocm.folder / "kernels").mkdir()
    for file in rocm.release.glob("lib/hipblaslt/**/*.dat"):
        (folder / file.name).symlink_to(file)
    result = profile(rocm, squares(rocm, 1), env={"HIPBLASLT_TENSILE_LIBPATH": str(folder)})

    assert rocm.measurements == []
    assert "received HIPBLAS_STATUS_INTERNAL_ERROR" in reasons(result)[64]


def test_rocblas_says_which_calls_rotate_and_what_was_assumed_of_atomics(each_rocm):
    each_rocm.with_few_rocblas_kernels()
    result = profile(each_rocm, "rocblas-not-rotating/in.log")

    assert {row.shape.m: row.method.split("+")[2] for row in each_rocm.measurements} == {
        88: "hot",
        368: "rotating512",
    }
    assert ("allowed" if each_rocm.release == OLDER else "forbidden") in result.overrides["atomics"]


def test_the_cause_is_in_the_programs_words_and_is_not_retried(each_rocm):
    each_rocm.with_few_rocblas_kernels()
    result = profile(each_rocm, "no-solution/in.log")
    assert reasons(result) == {64: "hipblaslt-bench gave no result: error: NO solution found."}
    assert not result.retryable

    result = profile(each_rocm, "no-solution/rocblas-types.csv", workload="rocblas-bench")
    assert ["invalid types" in reason for reason in reasons(result).values()] == [True, True]
    assert not result.retryable


def test_a_call_that_the_program_does_not_know_costs_only_itself(rocm):
    extras = ["", "--a_type i4_r", "--device_scalar_alpha", "--amaxD", "--activation_type relu"]
    lines = (f"hipblaslt-bench -m {64 * m} -n 64 -k 64 {words}\n" for m, words in enumerate(extras, 1))
    result = profile(rocm, rocm.write("calls.log", "".join(lines)))

    assert [row.shape.m for row in rocm.measurements] == [64, 320]
    assert "i4_r" in reasons(result)[128]
    assert "device_scalar_alpha" in reasons(result)[192]
    assert (result.retryable, result.overrides) == (False, {})


def test_a_product_of_zeros_is_timed_but_not_validated(rocm):
    result = profile(rocm, "verify-zero-result/in.log")
    assert (result.status, [row.validated for row in rocm.measurements]) == ("complete", [False])


def test_a_wrong_product_is_no_timing(rocm):
    """The pretended GPU computes nothing."""
    result = profile(rocm, squares(rocm, 2), {"extra_args": "-v"})
    assert ["computed a wrong result" in reason for reason in reasons(result).values()] == [True, True]


def test_says_when_another_solution_ran_than_the_log_names(rocm):
    call, log = "-m 496 -n 16 -k 8192 --workspace 0 -i 1 -j 0", rocm.folder / "calls.log"
    rocm.run("hipblaslt-bench", *call.split(), HIPBLASLT_LOG_MASK=32, HIPBLASLT_LOG_FILE=log)

    note = profile(rocm, log).overrides["solution_index"]
    assert "1 shape ran another solution" in note
    assert "workspace" in note
    again = profile(rocm, log, {"extra_args": ["--workspace", 0]})
    assert "another solution" not in again.overrides["solution_index"]


@pytest.mark.parametrize("file", ["of another version", "its own"])
def test_says_when_a_tuning_file_is_ignored(rocm, file):
    path, shard = rocm.folder / "tuning.txt", recorded("failing-inputs/override-ignored/in.csv")
    if file == "of another version":
        path = shard.with_name("override.txt")
    elif file == "its own":
        rocm.run("hipblaslt-bench", "-i", 1, "-j", 0, "--rotating", 0, HIPBLASLT_TUNING_FILE=path)
    result = profile(rocm, shard, env={"HIPBLASLT_TUNING_OVERRIDE_FILE": str(path)})

    assert result.status == "complete"
    assert ("ignored" in result.overrides.get("HIPBLASLT_TUNING_OVERRIDE_FILE", "")) == (file != "its own")


def test_a_crash_costs_only_its_call_and_is_worth_another_try(rocm):
    rocm.gpu(fault="crash@128")
    result = profile(rocm, squares(rocm, 4))

    assert [row.shape.m for row in rocm.measurements] == [64, 192, 256]
    assert reasons(result)[128].endswith("died of signal 9 (Killed): Memory access fault by GPU node-1.")
    assert result.retryable


def test_calls_of_one_size_share_a_process_and_get_their_own_times(rocm):
    rows = ["f16,none", "bf16,none", "f32,none", "f64,none", "f16,relu"]
    shard = rocm.write("list.csv", "m,n,k,type,activation\n" + "".join(f"512,256,128,{r}\n" for r in rows))
    result = profile(rocm, shard, env={"NULL_HIP_LOG": str(log := rocm.folder / "launches")})

    assert (result.status, len(result.commands)) == ("complete", 1)
    times = {each.kernel: each.end_ns - each.start_ns for each in read_launches(log)}
    assert [row.kernel.split("_")[3] for row in rocm.measurements] == ["HHS", "BBS", "S", "D", "HHS"]
    assert all(row.ns == pytest.approx(times[row.kernel], rel=0.1) for row in rocm.measurements)
