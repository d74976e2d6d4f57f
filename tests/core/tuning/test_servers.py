"""Which layers of a model never reach the libraries."""

import pytest

from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.tuning.servers import own_kernels

MI300X, MI355X = "gfx942 304CU 0x74a1", "gfx950 256CU 0x75a3"
PER_TENSOR, PER_TOKEN = (f"dest_type=b;scaleA={scale};scaleB={scale}" for scale in (1, 2))


@pytest.mark.parametrize(
    ("data_type", "key", "outputs", "benchmark_format", "device", "tokens"),
    [
        ("b", "", 1280, "model", MI300X, [1, 4, 5]),
        ("b", "", 8, "model", MI300X, [1]),
        ("b", "", 128256, "model", MI300X, [1]),
        ("b", "", 128256, "model", "gfx90a 104CU 0x740f", [1, 4, 5]),
        ("b", "", 512, "model", MI355X, [1, 4, 5, 16, 32]),
        ("b", "", 7168, "model", MI355X, [1, 4, 5]),
        ("b", "", 1280, "csv", MI300X, []),
        ("f8", PER_TENSOR, 1280, "model", MI300X, [1, 4]),
        ("f8", PER_TOKEN, 1280, "model", MI300X, []),
        ("f8", PER_TENSOR, 1280, "block-fp8-model", MI300X, [1, 4, 5, 8, 16, 32, 64, 2048]),
    ],
)
def test_the_tokens_that_vllm_keeps_for_itself(data_type, key, outputs, benchmark_format, device, tokens):
    shapes = [Shape(data_type, 1, 0, outputs, n, 1, 8192, key) for n in (1, 4, 5, 8, 16, 32, 64, 2048)]

    assert [
        shape.n for shape in shapes if own_kernels(shape, benchmark_format, device, "tunableop")
    ] == tokens


@pytest.mark.parametrize(
    ("inputs", "tuner", "is_reached"),
    [(4096, "tunableop", False), (3584, "tunableop", True), (4096, "hipblaslt", True)],
)
def test_on_gfx11_vllm_pads_some_weights_which_only_tunableop_tells_apart(inputs, tuner, is_reached):
    shape = Shape("h", 1, 0, 1280, 64, 1, inputs)

    assert (not own_kernels(shape, "model", "gfx1100 96CU 0x744c", tuner)) == is_reached
