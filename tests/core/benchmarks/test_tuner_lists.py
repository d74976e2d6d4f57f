"""The files of Transformer Engine and of hipBLASLt's tuning, aiter's log, and columns that change a call."""

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.lists import bias, read, said, write

TE_HEADER = (
    "dev_cap,m,n,k,trans_a,trans_b,type_a,type_b,type_d,bias_type,aux_type,lda,ldb,ldd,scale_mode,epi,comp,"
    "scale_type,ws_min,ws_max,algo_id,aidx\n"
)
SCALED = "dest_type=b;scaleA=1;scaleB=1"


def te_row(types="bfloat16,bfloat16,bfloat16", epilogue="-", device=905, mode=0, ldd=64):
    return f"{device},64,16,32,T,N,{types},-,-,32,32,{ldd},{mode},{epilogue},f32,float32,0,1024,7,0\n"


def layer(code, key="", m=64, batch=1):
    return Shape(code, 1, 0, m, 16, batch, 32, key)


@pytest.mark.parametrize(
    ("row", "shape"),
    [
        (te_row(ldd=80), layer("b", "ldc=80;ldd=80")),
        (te_row("float8e4m3,float8e5m2,bfloat16"), layer("f8b8", SCALED)),
        (te_row("float8e4m3,float8e5m2,bfloat16", device=904), layer("f8b8n", SCALED)),
        (te_row("float8e4m3,float8e4m3,bfloat16", mode=2), layer("f8", "dest_type=b;scaleA=3;scaleB=3")),
        (te_row("float8e4m3,float8e4m3,float8e4m3"), layer("f8", "amaxD=1;scaleA=1;scaleB=1;scaleD=1")),
        (te_row(epilogue="bias"), layer("b", bias("bf16_r"))),
        (te_row(epilogue="geluaux"), layer("b", "activation_type=gelu;use_e=1")),
        (te_row(epilogue="geluauxbias"), layer("b", f"activation_type=gelu;{bias('bf16_r')};use_e=1")),
        (te_row(epilogue="dgelu"), layer("b", "activation_type=gelu;gradient=1;use_e=1")),
        (
            te_row(epilogue="dgelubgrad"),
            layer("b", f"activation_type=gelu;{bias('bf16_r')};gradient=1;use_e=1"),
        ),
        (te_row(epilogue="bgradb"), layer("b", "bias_source=b;bias_type=bf16_r;bias_vector=1;gradient=1")),
    ],
)
def test_transformer_engine(tmp_path, row, shape):
    gemms = read(tmp_path, TE_HEADER + row)
    assert gemms.shapes() == {shape: 1}
    assert "No type given" not in said(gemms)


def test_an_older_file_of_transformer_engine(tmp_path):
    header = TE_HEADER.replace("aux_type,", "").replace("scale_mode,", "").replace("scale_type", "scale")
    row = "905,64,16,32,T,N,float8e4m3,float8e4m3,bfloat16,float16,32,32,64,bias,f32,float32,0,1024,7,0\n"
    assert read(tmp_path, header + row).shapes() == {layer("f8", f"{bias('f16_r')};{SCALED}"): 1}


@pytest.mark.parametrize(
    ("columns", "cells", "shape", "notes"),
    [
        ("dtype", "fp8", layer("f8", "dest_type=b"), ["so bf16 for fp8", "No scales given"]),
        ("dtype,Granularity", "fp8,tensorwise", layer("f8", SCALED), ["so bf16 for fp8"]),
        ("dtype,out_type,scaling", "fp8,fp8,rowwise", layer("f8", "scaleA=2;scaleB=2"), []),
        ("dtype_a,dtype_b,c_dtype", "f16,f16,f32", layer("h", "dest_type=s"), []),
        (
            "Input Precision,acc_type,act_fn",
            "f16,f16,relu",
            layer("h", "activation_type=relu;compute_type=h"),
            [],
        ),
        ("dtype,experts,topk,is_moe", "f16,1,0,False", layer("h"), ["not used"]),
        ("dtype,weight_dtype,op_type,model,bias_ms", "f16,fp16,gemm,fp8,3", layer("h"), ["not used"]),
    ],
)
def test_columns_that_are_honoured(tmp_path, columns, cells, shape, notes):
    gemms = read(tmp_path, f"m,n,k,trans,{columns}\n64,16,32,TN,{cells}\n")
    assert gemms.shapes() == {shape: 1}
    assert len(gemms.notes) == len(notes)
    assert all(note in said(gemms) for note in notes)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *(("experts", 8), ("E", 8), ("num_local_experts", 4), ("top_k", 2), ("is_moe", 1), ("groups", 2)),
        *(
            ("weight_dtype", "int4"),
            ("w_type", "fp8"),
            ("quant", "w8a8"),
            ("format", "mxfp4"),
            ("quant", "awq"),
        ),
        *(("fused_gelu", "yes"), ("post_op", "add"), ("epilogue_op", "bias"), ("sparsity", 0.5)),
        *(("runtime_dtype", "fp8"), ("epilogue_params", "gelu"), ("weight_type", "awq"), ("wtype", "Q4_K")),
        ("gemm_type", "grouped"),
    ],
)
def test_a_column_that_changes_the_call_is_never_just_unused(tmp_path, column, cell):
    keyed = "data_type,transpose_a,transpose_b,m,n,batch,k,problem_key"
    for text in (
        f"m,n,k,dtype,{column}\n8,4,2,bf16,{cell}\n",
        f"{keyed},{column}\nb,0,0,8,4,1,2,,{cell}\n",
        f"#\n- {{M: 8, N: 4, K: 2, rowMajorA: T, rowMajorB: N, {column}: {cell}}}\n",
    ):
        with pytest.raises(InputError, match=f"line 2: {column} is "):
            read_benchmark(write(tmp_path, text))


def aiter(rest, sizes="M:16, N:64, K:32"):
    return f"\x1b[1;36m(Worker_TP0 pid=7)\x1b[0m [aiter] shape is {sizes}{rest}\n"


WIDE = " dtype='torch.float16' otype='torch.float16' bias=True, scaleAB=False, bpreshuffle=False"
MISS = ", not found tuned config in /tmp/aiter_configs/%s_tuned_gemm.csv, will use default config!"


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        (aiter(WIDE + MISS % "bf16"), layer("h", bias("f16_r"))),
        (aiter(WIDE + " found padded_M: 32, N:64, K:32 is tuned on cu_num = 256"), layer("h", bias("f16_r"))),
        (aiter(", q_dtype_w:torch.float8_e4m3fnuz" + MISS % "a8w8_bpreshuffle"), layer("f8n", "dest_type=b")),
        (aiter(MISS % "a8w8_blockscale"), layer("f8", "dest_type=b")),
        (aiter(MISS % "a8w8", "B:3, M:16, N:64, K:32"), layer("i8", batch=3)),
        (
            aiter(", not found tuned config in CKGEMM or asmGEMM"),
            layer("f4", "dest_type=b;scaleA=3;scaleB=3"),
        ),
    ],
)
def test_aiters_lines_in_a_servers_log(tmp_path, line, shape):
    assert read(tmp_path, f"INFO ready\n{line}{line.strip()}{line}INFO bye\n").shapes() == {shape: 1}
    for end in range(len(line)):
        assert read_benchmark(write(tmp_path, line + line[:end])).shapes() == {shape: 1}


def test_aiters_line_without_a_type(tmp_path):
    line = aiter(", not found tuned config in CKGEMM, will use default config!")
    assert read(tmp_path, line, data_type="bf16").shapes() == {layer("b"): 1}
    with pytest.raises(InputError, match="line 1: aiter's line names no type"):
        read_benchmark(write(tmp_path, line))


def test_aiters_line_in_a_comment_is_no_gemm(tmp_path):
    text = aiter(MISS % "bf16") + "# " + aiter(MISS % "bf16", "M:1, N:2, K:3")
    assert read(tmp_path, text).shapes() == {layer("b"): 1}


def test_hipblaslts_lines_win_over_aiters(tmp_path):
    gemms = read(tmp_path, aiter(MISS % "bf16") + "hipblaslt-bench -m 1 -n 2 -k 3 -r f32_r\n")
    assert [shape.m for shape in gemms.shapes()] == [1]
    assert "aiter's own lines are passed over" in said(gemms)


TUNING_HEADER = (
    "    transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,"
    "stride_d,a_type,b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,swizzle_a,swizzle_b,"
    "activation_type,bias_vector,bias_type,rotating_buffer,hipblaslt-Gflops,us,solution_index,gcnArchName,CUs\n"
)
ENTRY = (
    "    T,N,0,1,{0},16,32,1,32,0,0,32,0,{0},0,{0},0," + "f16_r," * 4 + "f32_r,0,0,0,0,0,{1},77,gfx942,304\n"
)


def test_hipblaslts_tuning_files(tmp_path):
    entries = [ENTRY.format(64, "0,0,none,0,f16_r,0,9.5,1.5"), ENTRY.format(96, "0,0,none,1,f32_r,0,9.5,1.5")]
    text = "Git Version: abc\n" + "".join(TUNING_HEADER + entry for entry in entries)
    for saved in (text, text.replace(",", ";").replace(".", ",")):
        assert read(tmp_path, saved).shapes() == {layer("h"): 1, layer("h", bias("f32_r"), m=96): 1}
    without_names = "Git Version: abc\n" + ENTRY.format(64, "relu,0,f16_r,0,9.5,2.5,1.5")
    assert read(tmp_path, without_names).shapes() == {layer("h", "activation_type=relu"): 1}
    with pytest.raises(InputError, match="line 5: the entry has 34 cells"):
        read_benchmark(write(tmp_path, text[:-20]))


def test_a_coloured_entry_of_a_tuning_file_is_read(tmp_path):
    first, second = (ENTRY.format(m, "0,0,none,0,f16_r,0,9.5,1.5") for m in (64, 96))
    gemms = read(tmp_path, f"{TUNING_HEADER}{first}\x1b[32m{second}")
    assert gemms.shapes() == {layer("h"): 1, layer("h", m=96): 1}
