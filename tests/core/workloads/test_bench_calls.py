"""From a benchmark to a program's arguments, and from its output to a timing, with no process."""

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.workloads import make_workload
from airflow_rocprof.core.workloads.base import UnsupportedShapeError
from airflow_rocprof.core.workloads.bench.calls import make_call, method_of
from airflow_rocprof.core.workloads.bench.output import read_results
from airflow_rocprof.core.workloads.bench.program import Program, as_record
from tests.support import recorded

HIPBLASLT, ROCBLAS = Program("hipblaslt-bench"), Program("rocblas-bench")
OF_2024 = Program.from_help("hipblaslt-bench", "--lda --scaleA s = scalar, v = vector", "gfx942")


def shape(code="h", key="", batch=1):
    return Shape(code, 0, 0, 8, 8, batch, 8, key)


def lines_of(benchmark, program, **options):
    calls = make_workload(program.name, options).calls(read_benchmark(benchmark), program, {})
    return [" ".join(program.arguments(call.options)) for call in calls]


@pytest.mark.parametrize(
    ("file", "program", "words"),
    [
        (
            "failing-inputs/clamp-arguments/input.yaml",
            HIPBLASLT,
            "--activation_arg1 -2.5 --activation_arg2 6 ",
        ),
        ("failing-inputs/rocblas-flag-name/input.yaml", ROCBLAS, "--flags 4 "),
        ("failing-inputs/tensile-mx-on-bench/input.yaml", HIPBLASLT, "--scaleA 3 --scaleB 3"),
        ("failing-inputs/verify-dropped/input.txt", HIPBLASLT, " -v "),
        (
            "tensile-results/tensilelite_gfx950_2026/config.yaml",
            HIPBLASLT,
            "--bias_type f32_r --bias_vector --scaleAlpha_vector",
        ),
    ],
)
def test_spells_what_real_files_ask_for(file, program, words):
    (line,) = lines_of(recorded(file), program)
    assert words in line


@pytest.mark.parametrize(
    ("asked", "program", "words"),
    [
        (shape("f8", "scaleA=1;scaleB=2"), OF_2024, "--scaleA s --scaleB v"),
        (shape("f8n"), OF_2024, "--a_type f8_r"),
        (shape("f8n"), HIPBLASLT, "--a_type f8_fnuz_r"),
        (
            shape("x"),
            HIPBLASLT,
            "--d_type f32_r --lda 8 --ldb 8 --ldc 8 --ldd 8 --alpha 1 --beta 0 --compute_type xf32_r",
        ),
        (shape("s", "compute_type=x"), ROCBLAS, "--compute_type f32_r --atomics_not_allowed --math_mode 1"),
        (shape("b", "bias_vector=1"), HIPBLASLT, "--bias_vector --bias_type bf16_r"),
        (shape("h", "activation_arg1=-1;activation_type=clamp"), HIPBLASLT, "--activation_arg2 0"),
        (shape("h", "ldd=16"), ROCBLAS, "--outofplace"),
        (shape("h", "atomics_allowed=1"), ROCBLAS, "--atomics_allowed"),
        (shape("h", "StridedBatched=0", batch=2), ROCBLAS, "-f gemm_batched_ex"),
    ],
)
def test_spells_a_shape_for_the_installed_version(asked, program, words):
    assert words in " ".join(program.arguments(make_call(asked, program, {}).options))


@pytest.mark.parametrize(
    ("asked", "program", "cause"),
    [
        (shape("h", "compute_type=h"), HIPBLASLT, "no compute type f16_r"),
        (shape("f8", "dest_type=b;scaleA=3"), OF_2024, "no block scales"),
        (shape("f4", "scaleA=3"), HIPBLASLT, "C and D must be"),
        (shape("f8n"), ROCBLAS, "no type f8_fnuz_r"),
        (shape("h", "bias_vector=1"), ROCBLAS, "cannot run a problem with bias_vector=1"),
        (shape("h", "device=3"), HIPBLASLT, "with device=3"),
        (shape("h", "activation_type=--yaml"), HIPBLASLT, "with activation_type=--yaml"),
        (shape("h", "alpha=--data"), HIPBLASLT, "alpha must be a number"),
    ],
)
def test_refuses_what_a_program_cannot_express(asked, program, cause):
    with pytest.raises(UnsupportedShapeError, match=cause):
        make_call(asked, program, {})


def test_calls_the_function_that_rocblas_logged(tmp_path):
    calls = [
        "rocblas_function: rocblas_cgemm, transA: 'C', transB: 'N', M: 200, N: 8, K: 300",
        "rocblas_function: rocblas_hgemm_batched, transA: 'N', transB: 'N', M: 8, N: 8, K: 8, batch_count: 3",
    ]
    (log := tmp_path / "log.yaml").write_text("".join(f"- {{ {call} }}\n" for call in calls))

    first, second = lines_of(log, ROCBLAS, extra_args="-v")

    assert first.startswith("-f gemm -r f32_c -m 200 -n 8 -k 300 --batch_count 1 --transposeA C")
    assert second.startswith("-f gemm_batched -r f16_r")
    assert "--compute_type f16_r" in second
    assert " -v 1 " in second


def test_an_unknown_argument_starts_another_history():
    extra = {"splitk": 4, "rotating": 64, "v": True}
    call = make_call(shape(), HIPBLASLT, {}).changed(extra)
    method = f"{HIPBLASLT.name}+{method_of(call, 0.5, extra)}"
    assert method == "hipblaslt-bench+0.5s+rotating64+host-timer+splitk"


def test_adaptive_timing_gets_no_loops():
    log = recorded("bench-logs/hipblaslt_shapes_llama3.1-8b.yaml")
    assert "iters" not in lines_of(log, HIPBLASLT, extra_args="--adaptive")[0]
    with pytest.raises(InputError, match="must start with an option"):
        lines_of(log, HIPBLASLT, extra_args=[512])


def test_an_entry_says_what_the_program_derives_from_a_command_line():
    options = make_call(shape(), HIPBLASLT, {"api_method": 2, "verify": True}).options
    derived = {"use_ext_setproblem": True, "norm_check": 1, "allclose_check": 1, "compute_type": "c_f32_r"}

    assert as_record(options, HIPBLASLT).items() >= derived.items()
    assert as_record(options | {"splitk": 2}, HIPBLASLT) is None  # The file would pass over it.
    assert as_record(options, OF_2024) is None


@pytest.mark.parametrize(
    ("asked", "output", "expected"),
    [
        (shape(), "us, M, alpha, CPU-us\n 2.5, 8, (1,0), 1\n", (2500, False)),
        (
            shape(),
            "m,us,atol\n8,1,failed\nm,us,atol\n8,3,1e-05\nWinner:\nm,us,atol\n8,3,1e-05\n",
            (3000, True),
        ),
        (shape("b"), "m,us,norm_error\n8,1,0.02\n", (1000, True)),
        (shape("s"), "m,us,norm_error\n8,1,0.02\n", "wrong result"),
        (shape(), "m,us,norm_error\n8,1,-nan\n", "wrong result"),
        (shape(), "m,us\n9,1\n", "with m 9"),
        (shape(), "m,d_type,us\n8,f32_r,1\n", "with d_type f32_r"),
        (shape(key="scaleA=2"), "m,scaleA,us\n8,0,1\n", "with scalea 0"),
        (shape("f8"), "a_type,us\nf8_fnuz_r,1\n", "with a_type f8_fnuz_r"),
        (shape(), "m,us\n8,0\n", "no valid result"),
        (shape(), f"m,us\n8,{'9' * 400}\n", "no valid result"),
        (shape(), f"m,alpha,us\n8,{'9' * 400},1\n", "with alpha 999"),
        (shape(), "m,us\n1e300,1\n", "with m 1e300"),
        (Shape("h", 0, 0, 8192, 1024, 1, 8192), "m,us\n8192,9\n", "15 PFLOP/s"),
    ],
)
def test_judges_a_row_by_its_columns(asked, output, expected):
    program = Program("hipblaslt-bench", "gfx950")
    result = read_results(output.splitlines(), [make_call(asked, program, {})], program)[asked]
    if isinstance(result, Measurement):
        assert (result.ns, result.validated) == expected
    else:
        assert expected in result.reason
