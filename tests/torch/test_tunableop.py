"""Our TunableOp lines against PyTorch's own parser, and our check of a result on real tensors."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.workloads.gemm import PytorchWorkload, program

BIAS = "bias_source=d;bias_type=bf16_r;bias_vector=1"
SHAPES = {
    "linear": Shape("b", 1, 0, 96, 16, 1, 512),
    "linear with a bias": Shape("b", 1, 0, 96, 16, 1, 512, BIAS),
    "NN": Shape("h", 0, 0, 96, 16, 1, 32),
    "NT": Shape("s", 0, 1, 96, 16, 1, 32),
    "TT": Shape("d", 1, 1, 96, 16, 1, 32),
    "padded": Shape("h", 1, 0, 96, 16, 1, 32, "lda=48;ldb=40"),
    "batched": Shape("b", 1, 0, 96, 16, 3, 32),
    "fp8": Shape("f8", 1, 0, 96, 16, 1, 512, "dest_type=b;lda=768;scaleA=1;scaleB=1"),
    "fp8 by rows": Shape("f8", 1, 0, 96, 16, 1, 512, f"{BIAS};dest_type=b;scaleA=2;scaleB=2"),
}
ONLY_OURS = {
    "one token": Shape("b", 1, 0, 96, 1, 1, 512),
    "alpha and beta": Shape("h", 0, 0, 96, 16, 1, 32, "alpha=0.5;beta=2"),
}
LONG_SUMS = {"a bias on long sums": Shape("b", 1, 0, 96, 16, 1, 8192, BIAS)}
"""Here a difference of 1 or 2 is within the rounding that the check allows."""


@pytest.fixture(scope="module")
def examined(torch_python):
    shapes, device = SHAPES | ONLY_OURS | LONG_SUMS, SimpleNamespace(gfx_target="gfx950")
    request = msgspec.json.encode([PytorchWorkload().describe(shape, device) for shape in shapes.values()])
    command = [torch_python, Path(__file__).with_name("real_calls.py"), program.__file__]
    return dict(zip(shapes, json.loads(subprocess.check_output(command, input=request)), strict=True))


@pytest.mark.parametrize("name", SHAPES)
def test_pytorch_makes_the_same_call_of_our_line_as_we_do(examined, name):
    assert len(examined[name]["ours"]) == 1
    assert examined[name]["ours"] == examined[name]["theirs"]


def test_the_offline_tuner_skips_a_single_token_which_is_why_we_make_the_call(examined):
    assert (len(examined["one token"]["ours"]), examined["one token"]["theirs"]) == (1, [])


@pytest.mark.parametrize("name", SHAPES | ONLY_OURS)
def test_one_unwritten_or_wrong_element_fails_the_check(examined, name):
    assert examined[name]["checks"] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "passes"),
    [("linear", [True, True]), ("a bias on long sums", [False, True]), ("fp8 by rows", [False, False])],
)
def test_a_forgotten_bias_or_a_misplaced_scale_fails_the_check(examined, name, passes):
    assert examined[name]["epilogue"] == passes
