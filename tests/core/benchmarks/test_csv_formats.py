import csv

import pytest

from airflow_rocprof.core.benchmarks import ReadOptions, read_benchmark
from airflow_rocprof.core.model.measurements import Measurement, write_measurements
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.lists import bias, read, said, write
from tests.support import recorded

GEMM_TUNE = """\
transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,input_type,output_type,compute_type,solution_index
N,T,32,16,1,8,1,0.5,40,16,48,f16_r,f32_r,f32_r,-490

transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,stride_a,stride_b,stride_c,input_type,output_type,\
compute_type,solution_index
T,N,32,16,3,8,1,0,8,8,32,0,128,512,bf16_r,bf16_r,f32_r,77
"""


@pytest.mark.parametrize(
    ("columns", "cells", "key"),
    [
        ("alpha,beta", "2.5,1.0", "alpha=2.5;beta=1"),
        ("alpha,beta,activation_type,bias_type,epilogue", "1.0,0.0,none,f32_r,", ""),
        ("epilogue,bias_type", "bias,f16_r", bias("f16_r")),
        ("epilogue", "EPILOGUE_GELU_BIAS", f"activation_type=gelu;{bias('f32_r')}"),
        ("bias,activation", "TRUE,ReLU", f"activation_type=relu;{bias('f32_r')}"),
        ("scaleA,scaleB,scaleD", "v,1,0", "scaleA=2;scaleB=1"),
        ("flags,atomics_mode", "fp16_alt_impl,atomics_allowed", "atomics_allowed=1;flags=4"),
        ("flags,atomics_mode", "none,atomics_not_allowed", ""),
    ],
)
def test_a_column_that_changes_the_call_is_in_the_key(tmp_path, columns, cells, key):
    gemms = read(tmp_path, f"m,n,k,type,trans,{columns}\n8,4,2,f32,NT,{cells}\n")
    assert (gemms.shapes(), gemms.notes) == ({Shape("s", 0, 1, 8, 4, 1, 2, key): 1}, [])


def test_what_is_assumed_or_not_used_is_said(tmp_path):
    notes = said(read(tmp_path, "m,n,k,colour,bias_type\n8,4,2,red,f32_r\n"))
    assert all(
        part in notes for part in ("No type given, so f32", "so NN", "not used: colour", "no row has a bias")
    )


@pytest.mark.parametrize(
    ("text", "options", "shape"),
    [
        ("8, 4, 3, 2\n", {}, Shape("s", 0, 0, 8, 4, 3, 2)),
        ('"8";"4.0";"2.0E+00"\n', {}, Shape("s", 0, 0, 8, 4, 1, 2)),
        ("8,4,3,2\n", {"columns": "m,n,k,batch"}, Shape("s", 0, 0, 8, 4, 2, 3)),
        ("8,4,2\n", {"data_type": "fp16", "transposes": "tn"}, Shape("h", 1, 0, 8, 4, 1, 2)),
        ("B,M,N,K\n3,8,4,2\n", {"data_type": "bf16", "rows": "linear"}, Shape("b", 1, 0, 4, 8, 3, 2)),
        ("M,N,K,q_dtype_w\n8,4,2,torch.int8\n", {"rows": "blas"}, Shape("i8", 0, 0, 8, 4, 1, 2)),
    ],
)
def test_options_fill_in_and_do_not_change_a_shard_again(tmp_path, text, options, shape):
    assert read(tmp_path, text, **options).shapes() == {shape: 1}
    assert read_benchmark(tmp_path / "plan/calls_00.csv", ReadOptions(**options)).shapes() == {shape: 1}


def test_the_file_wins_over_an_option(tmp_path):
    gemms = read(tmp_path, "m,n,k,type\n8,4,2,f64\n", data_type="bf16")
    assert list(gemms.shapes()) == [Shape("d", 0, 0, 8, 4, 1, 2)]
    assert "data_type does not apply" in said(gemms)


@pytest.mark.parametrize("options", [{"data_type": "f17"}, {"transposes": "N"}, {"rows": "layers"}])
def test_bad_options(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        ReadOptions(**options)


def test_aiter_rows_are_linear_layers(tmp_path):
    text = (
        "M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle\n"
        "2,64,32,True,torch.float16,torch.float16,False,False\n"
        "2,64,32,False,torch.float8_e4m3fnuz,torch.bfloat16,True,True\n"
    )
    assert list(read(tmp_path, text).shapes()) == [
        Shape("h", 1, 0, 64, 2, 1, 32, bias("f16_r")),
        Shape("f8n", 1, 0, 64, 2, 1, 32, "dest_type=b;scaleA=1;scaleB=1;swizzleA=1"),
    ]
    # So that aiter's own tuner can take a shard.
    assert (tmp_path / "plan/calls_00.csv").read_text().startswith(text.partition("\n")[0])


@pytest.mark.parametrize(
    ("header", "layout", "m"),
    [("m,n,k,bias,dtype,outdtype", "TN", 64), ("m,n,k,bias,dtype,out_dtype", "NN", 2)],
)
def test_only_aiters_own_header_is_known_in_lower_case(tmp_path, header, layout, m):
    (shape,) = read(tmp_path, f"{header}\n2,64,32,False,torch.float16,torch.float16\n").shapes()

    assert (shape.layout, shape.m) == (layout, m)


@pytest.mark.parametrize("name", ["a8w8_untuned_gemm", "bf16_tuned_gemm", "gptoss_bf16_untuned_gemm"])
def test_each_row_of_aiters_recorded_lists_is_a_gemm(tmp_path, name):
    path = recorded(f"gemm-lists/aiter_{name}.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [(s.layout, s.m, s.n, s.k, "bias" in s.problem_key) for s in read(tmp_path, path).shapes()] == [
        ("TN", int(row["N"]), int(row["M"]), int(row["K"]), row.get("bias") == "True") for row in rows
    ]


def test_rocblas_gemm_tune(tmp_path):
    gemms = read(tmp_path, GEMM_TUNE)
    assert gemms.format == "rocblas"
    assert list(gemms.shapes()) == [
        Shape("h", 0, 1, 32, 16, 1, 8, "beta=0.5;dest_type=s;lda=40;ldc=48;ldd=48"),
        Shape("b", 1, 0, 32, 16, 3, 8, "stride_a=0"),
    ]


def test_triton(tmp_path):
    text = (
        "- {'M': 8, 'N': 4, 'K': 2, 'rowMajorA': 'T', 'rowMajorB': 'N', 'num_warps': 4}\n"
        "- M: 8\n  N: 4\n  K: 2\n  rowMajorA: N\n  rowMajorB: T\n"
    )
    gemms = read(tmp_path, text)
    assert list(gemms.shapes()) == [Shape("h", 1, 0, 4, 8, 1, 2), Shape("h", 0, 1, 4, 8, 1, 2)]
    assert "not used: num_warps" in said(gemms)


def test_a_package_gives_the_gemms_that_it_measured(tmp_path):
    counts = {Shape("f8n", 1, 0, 8, 4, 1, 2, "dest_type=b;scaleA=1"): 7, Shape("s", 0, 0, 8, 4, 1, 0): None}
    (package := tmp_path / "night.rpdb").mkdir()
    rows = [Measurement(shape, ns, call_count=count) for shape, count in counts.items() for ns in (90, 95)]
    write_measurements(rows, package / "measurements.csv")
    assert read(tmp_path, package).shapes() == {shape: count or 1 for shape, count in counts.items()}


@pytest.mark.parametrize("program", ["rocblas-bench", "hipblaslt-bench"])
def test_measurements_of_rocblas_say_how_to_time_that_library_again(tmp_path, program):
    row = Measurement(Shape("s", 0, 0, 8, 4, 1, 2), 90, method=f"{program}+0.2s")
    write_measurements([row], file := tmp_path / "measurements.csv")
    notes = " ".join(read(tmp_path, file).notes)
    assert ("--workload rocblas-bench" in notes) == (program == "rocblas-bench")


KEYED = "data_type,transpose_a,transpose_b,m,n,batch,k,problem_key"


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("m,n,k,type\n8,4,2,f17\n", {}, "line 2: a type must be.*f17"),
        ("m,n,k,out_dtype\n8,4,2,f17_r\n", {}, "line 2: a type must be"),
        ("m,n,k,sparse\n8,4,2,1\n", {}, "line 2: sparse is 1"),
        ("m,n,k,epilogue\n8,4,2,gelu_relu\n", {}, "line 2: the epilogue"),
        ("m,n,k,bias\n8,4,2,maybe\n", {}, "line 2: bias_vector must be True or False"),
        ("m,n,k,beta\n8,4,2,nan\n", {}, "line 2: beta must be a number"),
        ("m,n,k,lda\n8,4,2,16\n", {"rows": "linear"}, "line 2: the row has lda"),
        ("8,4,2,1\n", {"columns": "m,n,k"}, "line 1: columns must name all 4"),
        (f"{KEYED}\ns,0,0,8,4,1,2,lda=wide\n", {}, "line 2: lda must be a whole number"),
        (f"{KEYED}\ns,,0,8,4,1,2,\n", {}, "line 2: transpose_a is empty"),
        (f"{KEYED},bias\ns,0,0,8,4,1,2,,True\n", {}, "line 1: bias cannot stand beside"),
        (GEMM_TUNE.replace("bf16_r", "f17_r"), {}, "line 5: a type must be"),
        ("# sizes\n- {M: 8, N: 4, rowMajorA: T}\n", {}, "line 2: each entry must have"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=f"calls.txt, {cause}"):
        read_benchmark(write(tmp_path, text), ReadOptions(**options))


@pytest.mark.parametrize("table", [f"{KEYED}\ns,0,0,8,4,1,2,\n", "param: M,param: N,param: K\n4,8,2\n"])
def test_any_number_of_comments_may_precede_a_header(tmp_path, table):
    assert read(tmp_path, "# A remark\n" * 30 + table).shapes() == {Shape("s", 0, 0, 8, 4, 1, 2): 1}
