"""From a model's config to TunableOp's file, with a stand-in for PyTorch. tests/torch has the real one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.manifest import read_manifest
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.workloads.base import UnsupportedShapeError
from airflow_rocprof.core.workloads.gemm.pytorch import tunableop_row
from tests.core.benchmarks.models import config
from tests.support import STANDINS, cli

ROWS = [
    "GemmTunableOp_BFloat16_TN,tn_96_1_32_ld_32_32_96",
    "GemmTunableOp_tf32_NT,nt_96_8_32_ld_128_8_112",
    "GemmAndBiasTunableOp_Half_TN,tn_96_8_32_ld_32_32_96",
    "GemmStridedBatchedTunableOp_float_NN,nn_96_8_32_B_3_ld_96_32_96",
    "ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_Half_TN,tn_96_8_32_ld_288_32_96_rw_0_bias_None",
    "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN,tn_96_8_32_ld_32_32_96_rw_1_bias_BFloat16",
]


def test_a_row_that_we_read_is_the_row_that_we_look_for(tmp_path):
    (file := tmp_path / "results.csv").write_text("".join(f"{row},Gemm_Rocblas_7,0.1\n" for row in ROWS))

    benchmark = read_benchmark(file)

    assert [",".join(tunableop_row(shape)) for shape in benchmark.shapes()] == ROWS
    assert any("solutions are not used, even with keep_solution" in note for note in benchmark.notes)


def test_a_layer_with_one_output_has_the_row_that_pytorch_gives_it():
    row = tunableop_row(Shape("b", 1, 0, 1, 16, 1, 2048))

    assert row == ("GemmTunableOp_BFloat16_NN", "nn_1_16_2048_ld_1_2048_1")


def test_an_mi300_gets_its_own_kind_of_fp8():
    operator, _ = tunableop_row(Shape("f8", 1, 0, 16, 16, 1, 16, "dest_type=b"), "gfx942")

    assert operator == "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN"


@pytest.mark.parametrize(
    ("data_type", "key"), [("h", "activation_type=gelu"), ("h", "dest_type=s"), ("i8", "")]
)
def test_a_call_that_pytorch_would_change_is_refused(data_type, key):
    with pytest.raises(UnsupportedShapeError, match="cannot compute"):
        tunableop_row(Shape(data_type, 1, 0, 16, 16, 1, 16, key))


def tune(node, benchmark, *arguments, status=0):
    torch = ["--torch-python", sys.executable, "--env", f"PYTHONPATH={STANDINS / 'pytorch'}"]
    places = ["--out", node.folder / "out", "--devices", "0,1"]
    return cli("tune", benchmark, "--for", "tunableop", *torch, *places, *arguments, status=status)


def test_a_model_gets_a_file_that_pytorch_loads_on_every_device(node):
    model = config("qwen2", 32, 56, 3, 4, num_key_value_heads=2, vocab_size=250, torch_dtype="float16")
    folder = node.write("Tiny-1.5B/config.json", json.dumps(model)).parent
    # qkv_proj and lm_head gain. gate_up_proj would too, but its winner leaves a column unwritten.
    node.behave(winners=json.dumps({"64": [0.125, True], "256": [0.2, True], "112": [0.1, False]}))

    done = tune(node, folder, "--tokens", 16)

    package = Path(done.stdout.splitlines()[-1])
    assert package.parent.name == "Tiny-1.5B"
    text = (package / "tunableop_results.csv").read_text()
    assert [line.split(",")[0] for line in text.splitlines()[:2]] == ["Validator"] * 2
    assert sorted(text.splitlines()[2:]) == [
        "GemmAndBiasTunableOp_Half_TN,tn_64_16_32_ld_32_32_64,Gemm_Hipblaslt_64,0.1",
        "GemmTunableOp_Half_TN,tn_256_16_32_ld_32_32_256,Gemm_Hipblaslt_256,0.1",
    ]
    assert "3.250 ms before, 2.825 ms after" in done.stdout
    assert "Every entry's result was checked" in done.stdout
    reasons = {each.shape.m: each.reason for each in read_manifest(package).comparison.tuning.shapes}
    assert "failed the check of its result" in reasons[112]
    assert "PYTORCH_TUNABLEOP_TUNING=0" in (package / "report.html").read_text()
    cli("verify", package)

    commands = [line for line in done.stdout.splitlines() if line.startswith("  ")]
    ask = f"{sys.executable} -c 'import torch; print(len(torch.cuda.tunable.get_results()))'"
    variables = os.environ | {"PYTHONPATH": str(STANDINS / "pytorch")}
    loaded = subprocess.check_output(["sh", "-ec", "\n".join([*commands, ask])], cwd=folder, env=variables)
    assert (int(loaded), (folder / "tunableop/tunableop_results7.csv").read_text()) == (2, text)


def test_a_file_that_pytorch_drops_is_an_error(node):
    node.behave(torch="drops-files", winners=json.dumps({"64": [0.125, True]}))
    benchmark = node.write("untuned.csv", "GemmTunableOp_Half_TN,tn_64_16_32_ld_32_32_64\n")

    done = tune(node, benchmark, status=1)

    assert "PyTorch ignored the file" in done.stderr
    assert not list(node.folder.glob("out/**/*.rpdb/tunableop_results.csv"))
