"""Our layers of a config, against those of the model that transformers builds from it."""

import json
import math
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.benchmarks.options import ReadOptions
from tests.core.benchmarks.models import MODELS

FUSED = {"q_proj": "qkv", "k_proj": "qkv", "v_proj": "qkv", "gate_proj": "gate_up", "up_proj": "gate_up"}
FUSED |= {"q_a_proj": "qkv_a", "kv_a_proj_with_mqa": "qkv_a"}
FUSED |= {"in_proj_qkv": "qkvz", "in_proj_z": "qkvz", "in_proj_b": "ba", "in_proj_a": "ba"}


@pytest.fixture(scope="module")
def built(torch_python, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp("model") for name in MODELS}
    for name, folder in folders.items():
        (folder / "config.json").write_text(json.dumps(MODELS[name]))
    command = [torch_python, Path(__file__).with_name("real_layers.py"), *folders.values()]
    models = json.loads(subprocess.check_output(command))
    return {name: (folder, models[str(folder)]) for name, folder in folders.items()}


def real_layers(sizes):
    """Outputs, inputs and bias of each linear layer, fused and padded as a server does."""
    outputs = Counter()
    for name, size in sizes.items():
        if name.endswith(".weight") and len(size) == 2 and "embed" not in name:
            parent, _, own = name.removesuffix(".weight").rpartition(".")
            has_bias = name.replace(".weight", ".bias") in sizes
            rows = math.ceil(size[0] / 64) * 64 if own == "lm_head" else size[0]
            if own == "k_proj" and f"{parent}.v_proj.weight" not in sizes:
                rows *= 2  # Where Gemma 4's values are its keys, vLLM loads the weights twice.
            outputs[parent, FUSED.get(own, own), size[1], has_bias] += rows
    return Counter((rows, inputs, has_bias) for (_, _, inputs, has_bias), rows in outputs.items())


@pytest.mark.parametrize("name", MODELS)
def test_the_layers_are_the_real_models(built, name):
    folder, model = built[name]
    real = real_layers(model["sizes"])

    benchmark = read_benchmark(folder, ReadOptions(tokens="7"))

    ours = {(s.m, s.k, "bias_vector=1" in s.problem_key): calls for s, calls in benchmark.shapes().items()}
    assert ours == real
    assert read_benchmark(folder / "saved", ReadOptions(tokens="7")).shapes() == benchmark.shapes()
    experts = [size for weight, size in model["sizes"].items() if ".experts." in weight and len(size) == 3]
    routed = model["experts_per_token"] * sum(math.prod(size[1:]) for size in experts)
    share = routed / (routed + sum(rows * inputs * calls for (rows, inputs, _), calls in real.items()))
    assert any(f"they are {share:.0%} of the FLOPs" in note for note in benchmark.notes) == bool(experts)
