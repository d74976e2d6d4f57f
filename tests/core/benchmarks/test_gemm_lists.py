import csv

import pytest
import yaml

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.configs import split
from tests.support import recorded

MATMUL = "- { function: matmul, M: 64, N: 32, K: 16, transA: T, transB: N, a_type: bf16_r, %s }\n"
LT_COMMAND = "hipblaslt-bench -m 64 -n 32 -k 16 --transA T --transB N -r bf16_r"
ROCBLAS_PROFILE = """\
- { rocblas_function: "rocblas_gemm_ex", a_type: "bf16_r", b_type: "bf16_r", c_type: "bf16_r", \
d_type: "bf16_r", compute_type: "f32_r", transA: 'T', transB: 'N', M: 64, N: 32, K: 16, alpha: 1.0, \
lda: 16, beta: 0.0, ldb: 16, ldc: 64, ldd: 64, algo: 0, flags: none, call_count: 3 }
- { rocblas_function: "rocblas_saxpy", N: 100, incx: 1, incy: 1, call_count: 7 }
- { rocblas_function: "rocblas_dgemm_strided_batched", transA: 'N', transB: 'T', M: 8, N: 8, K: 4, \
lda: 8, stride_a: 0, ldb: 8, stride_b: 32, beta: 1.0, ldc: 8, batch_count: 5, call_count: 1 }
- { rocblas_function: "rocblas_sgemmt", uplo: 'U', N: 8, K: 4, call_count: 1 }
- { rocblas_function: "rocblas_sgemm", transA: 'N', transB: 'N', M: 2, N: 3, K: 4, call_count: 2 }
"""
ROCBLAS_COMMANDS = """\
./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 64 -n 32 -k 16 --alpha 1 --a_type bf16_r \\
    --lda 16 --b_type bf16_r --ldb 16 --beta 0 --c_type bf16_r --d_type bf16_r --compute_type s
./rocblas-bench -f axpy -r f32_r -n 100 --incx 1 --incy 1
      2 ./rocblas-bench -f gemm_ex -r bf16_r --compute_type f32_r -m 64 -n 32 -k 16 --transposeA T
./rocblas-bench -f gemm_strided_batched -r f64_r --transposeB T -m 8 -n 8 -k 4 --stride_a 0 --beta 1 \
--batch_count 5
Epoch 1: 40%|####
./rocblas-bench -f gemm -r s -m 2 -n 3 -k 4 --batch_count 9
#./rocblas-bench -f gemm -r s -m 9 -n 9 -k 9
step 3 ./rocblas-bench -f gemm -r f32_r -k 4 -n 3 -m 2 --batch_count 9 # a remark -m 5
"""
ROCBLAS_SHAPES = {
    Shape("b", 1, 0, 64, 32, 1, 16): 3,
    Shape("d", 0, 1, 8, 8, 5, 4, "beta=1;stride_a=0"): 1,
    Shape("s", 0, 0, 2, 3, 1, 4): 2,
}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "calls.txt").write_text(text, newline="")
        return tmp_path / "calls.txt"

    return write


def shapes_of_shards(benchmark, out):
    whole, shapes = read_benchmark(benchmark), {}
    for shard in split_benchmark(benchmark, out, SplitOptions(shards=3)).shards:
        part = read_benchmark(out / shard.file)
        assert part.format == whole.format
        assert shapes.keys().isdisjoint(part.shapes())
        shapes |= part.shapes()
    return shapes


def test_recorded_profile_log_becomes_valid_yaml_with_every_field(tmp_path):
    log = recorded("bench-logs/hipblaslt_shapes_llama3.1-8b.yaml")
    plan, shards = split(log, tmp_path, shards=4)
    calls = [call for shard in shards for call in shard]
    mended = yaml.safe_load(log.read_text().replace(" : ,", ""))
    assert (plan.benchmark.format, len(shards)) == ("hipblaslt", 4)
    assert sorted(calls, key=str) == sorted(mended, key=str)


def test_recorded_command_log(tmp_path):
    log = recorded("bench-logs/hipblaslt_bench-command-log.txt")
    shapes = read_benchmark(log).shapes()
    assert sum(shapes.values()) == len(log.read_text().splitlines())
    assert shapes[Shape("h", 0, 0, 1024, 200, 1, 5244, "beta=1;dest_type=s")] == 1
    assert shapes_of_shards(log, tmp_path) == shapes


def test_commands_become_the_fields_of_a_profile_log(file, tmp_path):
    options = " --api_method c --bias_vector --alpha -1e-05 -i 50 --algo_method index --solution_index 7\n"
    _, [[call]] = split(file((LT_COMMAND + options) * 3), tmp_path / "out", shards=2)
    assert call == {
        "function": "matmul",
        "M": 64,
        "N": 32,
        "K": 16,
        "transA": "T",
        "transB": "N",
        **{f"{matrix}_type": "bf16_r" for matrix in "abcd"},
        "compute_type": "c_f32_r",
        "api_method": 0,
        "bias_vector": True,
        "alpha": -1e-05,
        "iters": 50,
        "algo_method": 2,
        "solution_index": 7,
        "call_count": 3,
    }


@pytest.mark.parametrize("text", [ROCBLAS_PROFILE, ROCBLAS_COMMANDS], ids=["profile", "commands"])
def test_rocblas_logs(file, tmp_path, text):
    log = read_benchmark(file(text))
    assert (log.format, log.shapes(), log.skipped_lines) == ("rocblas", ROCBLAS_SHAPES, 2)
    assert log.calls[-1].fields["rocblas_function"] == "rocblas_sgemm"
    assert shapes_of_shards(file(text), tmp_path / "out") == ROCBLAS_SHAPES


@pytest.mark.parametrize("flow", [True, False])
def test_a_log_that_a_yaml_library_wrote_again(file, flow):
    records = [yaml.dump(call, default_flow_style=flow, width=40) for call in yaml.safe_load(ROCBLAS_PROFILE)]
    text = "".join("- " + record.strip().replace("\n", "\n  ") + "\n" for record in records)
    assert read_benchmark(file(f"---\n{text}")).shapes() == ROCBLAS_SHAPES


@pytest.mark.parametrize(
    "line",
    [
        "2 hipblaslt-bench --grouped_gemm -m 8 -n 4 -k 2 --lda 16 -m 9 -n 5 -k 3 --lda 9 "
        "-m 8 -n 4 -k 2 --lda 16 --transB T -r f32_r",
        "- { function: matmul, grouped_gemm:  m: 8, n: 4, k: 2, lda: 16, m: 9, n: 5, k: 3, lda: 9, "
        "m: 8, n: 4, k: 2, lda: 16, stride_d: 0 stride_e: 0, transB: T, a_type: f32_r, call_count: 2 }",
    ],
    ids=["command", "profile"],
)
def test_every_member_of_a_grouped_gemm_is_a_call(file, tmp_path, line):
    assert shapes_of_shards(file(line), tmp_path / "out") == {
        Shape("s", 0, 1, 8, 4, 1, 2, "grouped_gemm=1;lda=16"): 4,
        Shape("s", 0, 1, 9, 5, 1, 3, "grouped_gemm=1"): 2,
    }


def test_the_kernel_that_the_library_chose_is_not_part_of_the_shape(file):
    log = read_benchmark(file(MATMUL % "solution_index: 7, solution_Name: Cijk_a, kernel_name: Cijk_b"))
    assert list(log.shapes()) == [Shape("b", 1, 0, 64, 32, 1, 16)]


def test_only_equal_calls_become_one(file, tmp_path):
    endings = ["call_count: 2", "call_count: 5", "iters: 9", "bias_type: f16_r", "bias_vector: true, lda: 32"]
    path = file("".join(MATMUL % ending for ending in endings))
    assert [call.call_count for call in read_benchmark(path).calls] == [7, 1, 1, 1]
    assert shapes_of_shards(path, tmp_path / "out") == {
        Shape("b", 1, 0, 64, 32, 1, 16): 9,
        Shape("b", 1, 0, 64, 32, 1, 16, "bias_vector=1;lda=32"): 1,
    }


@pytest.mark.parametrize(
    "text",
    [
        "m,n,k\n8,16,32\n4,4,4\n8,16,32",
        "8,16,32\n4,4,4\n#9,9,9\n8,16,32\n",
        "row,m,n,k\n#1,8,16,3.2E+01\n#2,4,4,4\n# a remark\n#1,8,16,32\nTotal,20,36,68\n",
        "# m,n,k,batch\n8,16,32,1\n4,4,4,1\n8,16,32,1\n",
        '\ufeffMy shapes;;\r\n\r\n"K"; "N"; "M"\r\n32; 16; 8.0\r\n;;\r\n4;4;4\r\nK;N;M\r\n32;16;8\r\n',
        "m\tn\tk\tCall count\tdtype\n8\t16\t32\t2\tfloat32\n4\t4\t4\n",
    ],
)
def test_csv_as_people_save_it(file, tmp_path, text):
    expected = {Shape("s", 0, 0, 8, 16, 1, 32): 2, Shape("s", 0, 0, 4, 4, 1, 4): 1}
    assert read_benchmark(file(text)).shapes() == expected
    assert shapes_of_shards(file(text), tmp_path / "out") == expected


def test_csv_keeps_its_other_columns(file, tmp_path):
    path = file('model,m,n,k,batch,type,transA,transB\n"q, k",8,4,2,3,fp16,T,N\nv,8,4,2,3,h,1,0\n')
    assert read_benchmark(path).shapes() == {Shape("h", 1, 0, 8, 4, 3, 2): 2}
    split_benchmark(path, tmp_path / "out", SplitOptions(shards=2))
    with (tmp_path / "out/calls_00.csv").open() as shard:
        assert [(row["model"], row["call_count"]) for row in csv.DictReader(shard)] == [
            ("q, k", "1"),
            ("v", "1"),
        ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MATMUL % "beta: 0" + "- { function: matmul, M: 64, N: 3", "line 2: the call is cut short"),
        (MATMUL % "batch_count: [1, 2]", r"line 1: batch_count must be a whole number"),
        (MATMUL % "extra: {a: 1}, beta: 1", "line 1: a field of the call is a map"),
        (MATMUL % "transB: X", "line 1: transB must be N or T"),
        (f"{LT_COMMAND}\nhipblaslt-bench -m $M -n 1 -k 1\n", r"line 2: M must be a whole number.*\$M"),
        ("- { function: matmul, M: 1, N: 1 }\n", "line 1: K is missing"),
        (f"{LT_COMMAND} {LT_COMMAND}\n", "line 1: two commands"),
        (f"{LT_COMMAND}\n{ROCBLAS_COMMANDS}", r"hipBLASLt \(line 1\) and of rocBLAS \(line 2\)"),
        ("./rocblas-bench -f axpy -n 100\n", "no sizes"),
        ("m,n,k\n", "no sizes"),
        ("m,n,k\n1,2,3\n1,2\n", "line 3: k is missing"),
        ("m,n,k\n#DIV/0!,2,3\n", "line 2: m must be a whole number"),
        ("#DIV/0!,2,3\n4,5,6\n", "line 1: m must be a whole number"),
        ("1,#N/A,3\n4,5,6\n", "line 1: n must be a whole number"),
        ("m,n,k,type\n1,2,3,**bf16**\n", "line 2: a type must be a name"),
        ("m,n,k\n1,0,3\n", "line 2: n must be a whole number, 1 or more"),
        ("m;n;k\n1.024;2;3\n", "line 2: m must be a whole number"),
        ("1,2,3,4,5\n", "line 1: .*Name every column"),
        ("m,n,k,batch,batch_count\n1,2,3,4,5\n", "line 1: two columns stand for batch"),
    ],
)
def test_bad_lists(file, text, cause):
    with pytest.raises(InputError, match=f"calls.txt.*{cause}"):
        read_benchmark(file(text))
