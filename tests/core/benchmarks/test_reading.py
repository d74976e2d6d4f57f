import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.util.errors import InputError
from tests.support import EXAMPLE, recorded

CONFIG = """\
BenchmarkProblems:
- - {OperationType: GEMM, DataType: s, Batched: true}
  - BenchmarkFinalParameters:
    - ProblemSizes:
      - %s
"""
VALID = CONFIG % "Exact: [1, 1, 1, 1]"


def bomb(level):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{i}: &a{i} {level(f'*a{i - 1}, ' * 9)}\n" for i in range(1, 12))


BAD = {
    "empty": ("", "is empty"),
    "only comments": ("# nothing\n\n", "is empty"),
    "prose": ("Dear all,\n", "is not a benchmark"),
    "binary": ("PK\3\4\0", "line 1: this is not UTF-8 text"),
    "rocpd": ("SQLite format 3\0", "rocpd file.*HIPBLASLT_LOG_MASK"),
    "kernel trace": ('"Kind","Kernel_Name","Start_Timestamp"\n', "CSV of rocprofv3.*HIPBLASLT_LOG_MASK"),
    "kernel stats": ('"Name","Calls","TotalDurationNs"\n', "CSV of rocprofv3"),
    "two files": ("GlobalParameters: {}\nProblemType: {DataType: s}\n", "line 2: .*alternate format"),
    "the second of two files": ("- Exact: [8, 8, 1, 8]\n", "line 1: .*alternate format"),
    "library logic": ("- {MinimumRequiredVersion: 4.33.0}\n- vega20\n", "line 1: this is a library logic"),
    "logic step alone": ("GlobalParameters: {}\nLibraryLogic:\n", "no BenchmarkProblems key"),
    "no sizes": (CONFIG % "MinStride: [1, 1, 1, 1]", "line 1: there are no sizes"),
    "short exact": (CONFIG % "Exact: [1, 2, 3]", r"line 5 \(problem 0, group 0\): .* wrong length, 3"),
    "some leading dimensions": (CONFIG % "Exact: [1, 2, 3, 4, 5]", "line 5.* wrong length, 5"),
    "text in exact": (CONFIG % "Exact: [1, 2, 3, 4k]", "line 5.* whole numbers"),
    "negative": (CONFIG % "Exact: [1, -2, 3, 4]", "line 5.* negative"),
    "map without sizes": (CONFIG % "Exact: {count: 1}", "line 5.* whole numbers"),
    "unknown form": (CONFIG % "Exakt: [1, 2, 3, 4]", "line 5.*'Exakt' is none of"),
    "step of zero": (CONFIG % "Range: [[64, 0, 128]]", "line 5.* never ends"),
    "start of zero": (CONFIG % "Range: [[0, 128]]", "line 5.* never ends"),
    "shrinking step": (CONFIG % "Range: [[1, 4, -1, 128]]", "line 5.* never ends"),
    "forward reference": (CONFIG % "Range: [[8], 2, [1], [8]]", "line 5.* earlier dimension"),
    "long range": (CONFIG % f"Range: [[1, 1, {10**18}]]", "line 5.* more than 1,000,000 sizes"),
    "wide range": (CONFIG % "Range: [[1, 101], [1, 100], [1], [1, 100]]", "line 5.* more than 1,000,000"),
    "many ranges": (VALID + "      - Range: [[1, 1000], [1, 600]]\n" * 2, "line 7.* more than 1,000,000"),
    "many exacts": (CONFIG % "Exact: [1]" + "- Exact:\n" * 1_000_000, "more than 1,000,000"),
    "problem not a list": ("BenchmarkProblems:\n- DataType: s\n", r"line 2 \(problem 0\): a problem must"),
    "forks not a list": (VALID + "    ForkParameters: {DepthU: [8]}\n", "line 6.* must be a list"),
    "alias bomb": (VALID + bomb("[{}]".format), r"line \d+: .*alias bomb"),
    "merge bomb": (VALID + bomb("{{<<: [{}]}}".format), r"line \d+: .*alias bomb"),
    "alias loop": (VALID + "a: &a [*a]\n", "line 6: .* contains itself"),
    "deep nesting": (VALID + "a: " + "[" * 500 + "]" * 500, "line 6: .* nested"),
    "deep through aliases": (
        VALID + "a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, []]\n" for i in range(500)),
        "line 55: .* nested",
    ),
    "python tag": (VALID + "a: !!python/name:os.getcwd\n", "line 6: not valid YAML"),
    "control character": (f"# {'é' * 40}\n{VALID}# \x01\n\n", "line 7: not valid YAML: control"),
    "impossible date": (VALID + "a: 2025-13-45\n", "not valid YAML"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_names_the_file_the_place_and_the_cause(tmp_path, case):
    text, cause = BAD[case]
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=f"bad.yaml.*{cause}"):
        read_benchmark(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tensile-configs/broken/build_client.yaml", "line 22: BenchmarkProblems lists no problems"),
        ("tensile-configs/broken/nosourcetmp.yaml", "line 51: not valid YAML"),
        ("tensile-configs/broken/rocblas_hgemm_bufferload_limit.yaml", "line 48 .*FinalParameters is empty"),
        ("tensile-configs/broken/rocblas_sgemm_asm_lite.yaml", "line 568: not valid YAML"),
        ("bench-logs/hipblaslt-bench_input_probset1.yaml", "test-suite template.*HIPBLASLT_LOG_MASK"),
        ("bench-logs/rocblas-bench_input_gemm_problems.yaml", "test-suite template.*ROCBLAS_LAYER"),
        ("bench-logs/hipblaslt-bench_stdout_mi350x.txt", "what a bench tool prints"),
        ("bench-logs/rocblas-bench_results_gfx90a_gemm.csv", "what a bench tool prints"),
    ],
)
def test_recorded_files_that_are_no_benchmarks(name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_benchmark(recorded(name))


@pytest.mark.parametrize(
    ("text", "line"),
    [(f"{VALID}Note: café\n", 6), ("m,n,k,note\n1,2,3,café\n", 2), ("m,n,k,café\n1,2,3,\n", 1)],
)
def test_a_stray_byte_is_refused_only_where_it_would_reach_a_shard(tmp_path, text, line):
    (tmp_path / "latin").write_text(text, encoding="latin-1")
    with pytest.raises(InputError, match=f"latin, line {line}: this is not UTF-8"):
        read_benchmark(tmp_path / "latin")
    (tmp_path / "latin").write_text(text.replace("é", "e") + "# café\n", encoding="latin-1")
    assert len(read_benchmark(tmp_path / "latin").shapes()) == 1


def test_too_many_rows_are_refused_before_any_is_read(tmp_path):
    rows = "".join(f"{m},1,1\n" for m in range(1_000_000))
    (tmp_path / "many.csv").write_text(f"m,n,k\n{rows}1,1,1\n1,2,3\n")
    with pytest.raises(InputError, match="line 1000003: the benchmark has more than 1,000,000"):
        read_benchmark(tmp_path / "many.csv")


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        read_benchmark(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    "head",
    ["\ufeff", "---\n", "# M, N, K\n# hipblaslt-bench -m 1 -n 1 -k 1\n", "Definitions:\n- &unused 1\n"],
)
def test_a_config_is_a_config_whatever_its_name_and_first_lines(tmp_path, head):
    (tmp_path / "sizes.csv").write_text(head + EXAMPLE.read_text(), newline="\r\n")
    assert read_benchmark(tmp_path / "sizes.csv").shapes() == read_benchmark(EXAMPLE).shapes()
