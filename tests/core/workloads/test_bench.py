import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.errors import SetupError
from airflow_rocprof.core.workloads import default_workload
from airflow_rocprof.core.workloads.bench.output import fastest_result
from tests.support import recorded

TOOLS = ["hipblaslt-bench", "rocblas-bench"]
LIST = "m,n,k,batch,type,trans\n300,20,500,1,h,TN\n400,600,50,4,s,NT\n"


def command_lines(node, tool):
    return [" ".join(call["argv"]) for call in node.calls(tool)]


def test_a_gpu_gets_the_workload_that_fits_the_format():
    formats = ["tensile", "hipblaslt", "rocblas", "csv"]
    assert [default_workload("gpu", name) for name in formats] == ["tensile", *TOOLS, TOOLS[0]]
    assert {default_workload("cpu", name) for name in formats} == {"gemm"}


@pytest.mark.parametrize("tool", TOOLS)
def test_runs_each_shape_under_the_profiler(node, tool):
    result = node.profile(node.write("list.csv", LIST), workload=tool, workload_options={"iters": 50})

    assert (result.status, len(result.databases)) == ("complete", 2)
    assert [(row.shape.m, row.ns) for row in node.measurements] == [(300, 820_000), (400, 1_050_000)]
    assert "--stride_a 20000 --stride_b 30000 --stride_c 240000" in command_lines(node, tool)[1]
    assert all(line.endswith("--iters 50") for line in command_lines(node, tool))


@pytest.mark.parametrize("name", ["hipblaslt_shapes_llama3.1-8b.yaml", "hipblaslt_bench-command-log.txt"])
def test_runs_every_call_of_a_real_log(node, name):
    shard = recorded(f"bench-logs/{name}")
    result = node.profile(shard, profiler="none")

    assert result.status == "complete", result.log_tail
    assert {row.shape: row.call_count for row in node.measurements} == read_benchmark(shard).shapes()


def test_passes_on_what_a_log_says_of_a_call(node):
    fields = "M: 8, N: 8, K: 8, a_type: f16_r, compute_type: c_f32_r, beta: 1, batch_count: 2, stride_b: 0"
    extras = (
        "bias_vector: true, activation_type: relu, algo_method: 1, use_gpu_timer: 1, iters: 0, rotating: 512"
    )
    node.profile(node.write("log.yaml", f"- {{ function: matmul, {fields}, {extras} }}\n"), profiler="none")

    (line,) = command_lines(node, "hipblaslt-bench")
    for words in ("--beta 1", "--stride_b 0", "--any_stride", "--bias_vector --", "--activation_type relu"):
        assert words in line
    assert "--rotating 512 --use_gpu_timer --" in line
    assert "iters" not in line
    assert [(row.kernel, row.ns) for row in node.measurements] == [("Cijk_fast", 24_000)]


def test_calls_the_function_that_rocblas_logged(node):
    calls = [
        "rocblas_function: rocblas_cgemm, transA: 'C', transB: 'N', M: 200, N: 8, K: 300",
        "rocblas_function: rocblas_hgemm_batched, transA: 'N', transB: 'N', M: 8, N: 8, K: 8, batch_count: 3",
    ]
    result = node.profile(
        node.write("log.yaml", "".join(f"- {{ {call} }}\n" for call in calls)), profiler="none"
    )

    assert result.status == "complete", result.log_tail
    first, second = command_lines(node, "rocblas-bench")
    assert first.startswith("-f gemm -r f32_c -m 200 -n 8 -k 300 --batch_count 1 --transposeA C")
    assert second.startswith("-f gemm_batched -r f16_r")
    assert "--compute_type f16_r" in second


def test_takes_shapes_from_a_tensile_config(node):
    shard = recorded("tensile-results/tensilelite_gfx950_2026/config.yaml")
    assert node.profile(shard, workload="hipblaslt-bench", profiler="none").status == "complete"
    (line,) = command_lines(node, "hipblaslt-bench")
    assert "--bias_type f32_r --bias_vector --scaleAlpha_vector" in line

    refused = node.profile(shard, workload="rocblas-bench", profiler="none")
    assert "rocblas-bench cannot run a problem with" in refused.missing[0].reason
    assert not refused.retryable


def test_a_bad_call_costs_only_itself(node):
    node.behave(bench="crash-1,silent-2,nan-3")
    result = node.profile(node.write("list.csv", "m,n,k\n1,8,8\n2,8,8\n3,8,8\n4,8,8\n"), profiler="none")

    assert [row.shape.m for row in node.measurements] == [4]
    assert [missing.reason.removeprefix("hipblaslt-bench ") for missing in result.missing] == [
        "died of signal 9 (Killed).",
        *["printed no valid result for it."] * 2,
    ]


@pytest.mark.parametrize(
    ("tool", "row", "ns", "kernel"),
    [
        ("hipblaslt-bench", "57344,16384,8192,b,TN", 12_431_700, "Cijk_Alik_Bljk_BBS"),
        ("rocblas-bench", "512,512,512,c,NT", 54_700, ""),
    ],
)
def test_reads_the_recorded_output(node, tool, row, ns, kernel):
    node.behave(bench="replay")
    node.profile(node.write("list.csv", f"m,n,k,type,trans\n{row}\n"), workload=tool, profiler="none")
    assert [(row.ns, row.kernel[:18]) for row in node.measurements] == [(ns, kernel)]


@pytest.mark.parametrize(
    ("output", "ns"),
    [
        ("us, M, alpha, CPU-us\n 2.5, 8, (1,0), 1\n", 2500),
        ("m,us,atol\n8,1,failed\nm,us,atol\n8,3,1e-05\nWinner:\nm,us,atol\n8,3,1e-05\n", 3000),
        ("m,us\n9,1\n", None),
        ("m,us\n8,0\n", None),
    ],
)
def test_goes_by_column_names(output, ns):
    result = fastest_result(output.splitlines(), Shape("s", 0, 0, 8, 8, 1, 8))
    assert (result and result.ns) == ns


def test_needs_its_program_and_a_gpu(node):
    with pytest.raises(SetupError, match=r"(?s)needs a GPU.*rocblas-bench was not found.*clients"):
        node.profile(
            node.write("list.csv", LIST), workload="rocblas-bench", devices="cpu", env={"PATH": "/none"}
        )
