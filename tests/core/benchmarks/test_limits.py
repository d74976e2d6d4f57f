"""Files that would exhaust the memory, and a file that is named twice."""

import gzip
import io
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.benchmarks.limits import ScreenedJson
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.lists import write
from tests.core.benchmarks.test_traces import op, trace


@pytest.mark.parametrize(
    ("start", "repeated", "cause"),
    [
        (b"m,n,k\n", b"1", "a line is longer than 16 MiB"),
        (b"", b"\n", "expands more than 500 times"),
        (b'{"traceEvents": [', b"[", "nested more than 50 deep"),
        (b'{"traceEvents": [{"name": "', b"a", "larger than 8 MiB"),
        (b'{"traceEvents": [{"args": [', b"0,", "larger than 8 MiB"),
    ],
)
def test_a_gzip_bomb_is_refused_before_its_end(tmp_path, start, repeated, cause):
    members = gzip.compress(start) + gzip.compress(repeated * 2**20) * 5000
    (tmp_path / "bomb.gz").write_bytes(members if start else members[:50_000])
    with pytest.raises(InputError, match=f"bomb.gz: .*{cause}"):
        read_benchmark(tmp_path / "bomb.gz")


def test_a_models_config_is_not_read_without_end(tmp_path):
    members = gzip.compress(b'{"model_type": "llama",') + gzip.compress(b" " * 2**20) * 5000
    (tmp_path / "bomb.gz").write_bytes(members)
    with pytest.raises(InputError, match=r"bomb\.gz is larger than 128 MiB"):
        read_benchmark(tmp_path / "bomb.gz")


@given(text=st.text('[]{}"\\a', max_size=12), size=st.integers(1, 9), depth=st.sampled_from([50, 51]))
def test_brackets_in_strings_do_not_nest(text, size, depth):
    document = f"[{json.dumps(text)}," * depth + "0" + f",{json.dumps(text)}]" * depth
    stream = ScreenedJson(io.BytesIO(document.encode()), Path("trace"), 1)
    if depth == 50:
        assert b"".join(iter(lambda: stream.read(size), b"")).decode() == document
    else:
        with pytest.raises(InputError, match="nested"):
            list(iter(lambda: stream.read(size), b""))


@pytest.mark.parametrize("digits", [25, 400, 5000])
@pytest.mark.parametrize(
    "text",
    [
        "m,n,k\n777,1,1\n",
        "m,n,k,call_count\n1,1,1,777\n",
        "777,1,1\n",
        "data_type,transpose_a,transpose_b,m,n,batch,k,problem_key\ns,0,0,8,4,1,2,lda=777\n",
        "hipblaslt-bench -m 777 -n 1 -k 1\n",
        "rocblas-bench -f gemm -m 1 -n 1 -k 1 --lda 777\n",
        "- {function: matmul, M: 777, N: 1, K: 1}\n",
        "GemmTunableOp_float_NT,nt_777_4_2\n",
        "- {M: 777, N: 4, K: 2, rowMajorA: T, rowMajorB: N}\n",
        "[aiter] shape is M:777, N:1, K:1, not found tuned config in bf16_tuned_gemm.csv\n",
        "BenchmarkProblems:\n- - {OperationType: GEMM, DataType: s}\n"
        "  - BenchmarkFinalParameters:\n    - ProblemSizes:\n      - Exact: [777, 1, 1]\n",
        'param: M,param: N,param: K,param: stride_A\n1,1,1,"(777, 1)"\n'.replace("1,1,1", "2,2,2"),
        '{"model_type": "llama", "hidden_size": 777}',
        trace(op(0, 1, dims=([777, 32], [32, 64]))),
    ],
)
def test_an_absurd_size_is_refused_in_a_few_words(tmp_path, text, digits):
    with pytest.raises(InputError, match=r"calls\.txt") as refusal:
        split_benchmark(
            write(tmp_path, text.replace("777", "7" * digits)), tmp_path / "out", SplitOptions(shards=1)
        )
    assert len(str(refusal.value)) < 400


def test_a_list_counts_once_however_it_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = write(tmp_path, "m,n,k,calls\n8,4,2,5\n", "a.csv")
    Path("link.csv").symlink_to("a.csv")
    os.link(file, "hard.csv")
    names = ["a.csv", "./a.csv", str(file), f"../{tmp_path.name}/a.csv", "*.csv"]
    plan = split_benchmark(names, "out", SplitOptions(shards=1))
    assert (plan.benchmark.name, plan.benchmark.file) == ("a", "a.csv")
    assert list(read_benchmark(Path("out", plan.shards[0].file)).shapes().values()) == [5]
    copy = write(tmp_path, file.read_text(), "another_rank.csv")
    assert list(read_benchmark([file, Path("link.csv"), copy]).shapes().values()) == [10]
