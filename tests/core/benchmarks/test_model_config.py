"""A model's config as a benchmark. tests/torch holds the sizes against the real models."""

import json

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.model.shard_result import read_result
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.models import (
    DEEPSEEK,
    GEMMA_4,
    GPT_OSS,
    LLAMA_4,
    LLAMA_70B,
    MIXTRAL,
    MODELS,
    QWEN_3_5,
    config,
)
from tests.support import cli


def read(folder, config, **options):
    (folder / "config.json").write_text(config if isinstance(config, str) else json.dumps(config, indent=2))
    return read_benchmark(folder, ReadOptions(**options))


def layers(benchmark):
    return {call.label: (call.shape.m, call.shape.k, call.call_count) for call in benchmark.calls}


def test_a_rank_of_llama_70b(tmp_path):
    benchmark = read(tmp_path, LLAMA_70B, tp=8, tokens="32")

    assert layers(benchmark) == {
        "qkv_proj": (1280, 8192, 80),
        "o_proj": (8192, 1024, 80),
        "gate_up_proj": (7168, 8192, 80),
        "down_proj": (8192, 3584, 80),
        "lm_head": (16032, 8192, 1),
    }
    assert {(s.data_type, s.layout, s.n, s.problem_key) for s in benchmark.shapes()} == {("b", "TN", 32, "")}
    assert "The linear layers of one of 8 ranks, as vLLM runs them." in benchmark.notes


def test_kv_heads_are_replicated_and_the_vocabulary_padded(tmp_path):
    found = layers(read(tmp_path, LLAMA_70B | {"vocab_size": 32001}, tp=16, tokens=[1]))

    assert (found["qkv_proj"][0], found["lm_head"][0]) == ((4 + 2) * 128, 32064 // 16)


def test_the_default_tokens_cover_decode_and_prefill_and_are_said(tmp_path):
    benchmark = read(tmp_path, LLAMA_70B)

    assert {1, 256, 8192} <= {shape.n for shape in benchmark.shapes()}
    assert max(call.shape.n for call in benchmark.calls if call.label == "lm_head") == 256
    assert any("128, 256 (decode) and 512, 2048, 8192 (prefill" in note for note in benchmark.notes)


def test_the_routed_experts_are_left_out_with_their_share(tmp_path):
    benchmark = read(tmp_path, MIXTRAL | {"num_hidden_layers": 32}, tp=2, tokens=8)

    assert layers(benchmark)["router"] == (8, 4096, 32)
    assert list(layers(benchmark)) == ["qkv_proj", "o_proj", "router", "lm_head"]
    assert any("they are 88% of the FLOPs" in note for note in benchmark.notes)


def test_a_rank_of_deepseek_has_the_whole_of_the_compressing_layer(tmp_path):
    benchmark = read(tmp_path, DEEPSEEK | {"num_hidden_layers": 61}, tp=8)

    assert layers(benchmark) == {
        "fused_qkv_a_proj": (2112, 7168, 61),
        "q_b_proj": (3072, 1536, 61),
        "kv_b_proj": (4096, 512, 61),
        "o_proj": (7168, 2048, 61),
        "gate_up_proj": (4608, 7168, 3),
        "down_proj": (7168, 2304, 3),
        "router": (256, 7168, 58),
        "shared_experts.gate_up_proj": (512, 7168, 58),
        "shared_experts.down_proj": (7168, 256, 58),
        "lm_head": (16160, 7168, 1),
    }
    assert {call.shape.n for call in benchmark.calls if call.label == "kv_b_proj"} == {512, 2048, 8192}


def test_a_rank_of_qwen_3_5_has_linear_attention_and_gates_beside_its_queries(tmp_path):
    assert layers(read(tmp_path, QWEN_3_5, tp=8, tokens=8)) == {
        "in_proj_qkvz": (2048, 5120, 6),
        "in_proj_ba": (12, 5120, 6),
        "out_proj": (5120, 768, 6),
        "qkv_proj": ((2 * 4 + 2) * 256, 5120, 2),
        "o_proj": (5120, 1024, 2),
        "gate_up_proj": (4352, 5120, 8),
        "down_proj": (5120, 2176, 8),
        "lm_head": (31040, 5120, 1),
    }


def test_the_global_layers_of_gemma_4_have_heads_of_their_own(tmp_path):
    calls = read(tmp_path, GEMMA_4, tp=8, tokens=8).calls

    found = [(call.shape.m, call.call_count) for call in calls if call.label == "qkv_proj"]
    assert found == [((4 + 2 * 2) * 256, 5), ((4 + 2 * 1) * 512, 2)]


@pytest.mark.parametrize(("name", "expected"), [("gemma", "h"), ("gemma2", "b"), ("gemma3", "b")])
def test_vllm_runs_gemma_2_and_3_in_bf16_even_if_they_were_saved_in_f16(tmp_path, name, expected):
    shapes = read(tmp_path, MODELS[name] | {"torch_dtype": "float16"}).shapes()

    assert {shape.data_type for shape in shapes} == {expected}


def test_the_listed_layers_of_an_mxfp4_checkpoint_are_in_16_bits(tmp_path):
    quantized = GPT_OSS | {"quantization_config": {"quant_method": "mxfp4"}}

    assert read(tmp_path, quantized).shapes() == read(tmp_path, GPT_OSS).shapes()


def compressed(weights, inputs, bits=8, **others):
    scheme = {"type": "float", "num_bits": bits}
    group = {"targets": ["Linear"], "weights": scheme | {"strategy": weights}}
    group["input_activations"] = inputs and scheme | {"strategy": inputs, "dynamic": inputs == "token"}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, **others}


QUARK = {part: {"dtype": "fp8_e4m3", "qscheme": "per_tensor"} for part in ("weight", "input_tensors")}
QUARK_WITH_KV_CACHE = {"quant_method": "quark", "global_quant_config": QUARK}
QUARK_WITH_KV_CACHE["layer_quant_config"] = {"*k_proj": QUARK | {"output_tensors": QUARK["weight"]}}


@pytest.mark.parametrize(
    ("quantization", "expected"),
    [
        ({"quant_method": "fp8"}, ("f8", "dest_type=b;lda=8448;scaleA=1;scaleB=1")),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, ("f8", "dest_type=b;scaleA=1;scaleB=1")),
        ({"quant_method": "fbgemm_fp8"}, ("f8", "dest_type=b;scaleA=2;scaleB=2")),
        ({"quant_method": "quark", "global_quant_config": QUARK}, ("f8", "dest_type=b;scaleA=1;scaleB=1")),
        ({"quant_method": "modelopt", "quant_algo": "FP8"}, ("f8", "dest_type=b;scaleA=1;scaleB=1")),
        (QUARK_WITH_KV_CACHE, ("f8", "dest_type=b;scaleA=1;scaleB=1")),
        (compressed("channel", "token"), ("f8", "dest_type=b;scaleA=2;scaleB=2")),
        (compressed("channel", "tensor"), ("f8", "dest_type=s;scaleA=1;scaleB=1")),
        (compressed("channel", None), ("b", "")),
    ],
)
def test_an_fp8_checkpoint_keeps_its_head_in_16_bits(tmp_path, quantization, expected):
    benchmark = read(tmp_path, LLAMA_70B | {"quantization_config": quantization}, tokens="16")

    kinds = {call.label: (call.shape.data_type, call.shape.problem_key) for call in benchmark.calls}
    assert (kinds["qkv_proj"], kinds["lm_head"]) == (expected, ("b", ""))


@pytest.mark.parametrize("pattern", ["model.layers.1.mlp.down_proj", r"re:.*\.1\.mlp\.down", "*.1.mlp.down*"])
def test_a_layer_that_the_checkpoint_ignores_stays_in_16_bits(tmp_path, pattern):
    quantization = compressed("channel", "token", ignore=["lm_head", "mlp.gate", pattern])

    benchmark = read(tmp_path, LLAMA_70B | {"quantization_config": quantization}, tokens="16")

    wide = [(call.label, call.call_count) for call in benchmark.calls if call.shape.data_type == "b"]
    assert wide == [("down_proj", 1), ("lm_head", 1)]


@pytest.mark.parametrize("key", ["quantization_config", "compression_config"])
@pytest.mark.parametrize(
    "pattern",
    [
        "language_model.model.layers.1.feed_forward.shared_expert.gate_up_proj",
        "model.language_model.layers.1.feed_forward.shared_expert.gate_proj",
        r"re:language_model\..*\.1\..*shared_expert\.(gate|up)_proj",
    ],
)
def test_an_ignored_layer_is_found_under_its_fused_name_and_inside_a_larger_model(tmp_path, key, pattern):
    benchmark = read(tmp_path, LLAMA_4 | {key: compressed("channel", "token", ignore=[pattern])}, tokens="16")

    wide = {call.label: call.call_count for call in benchmark.calls if call.shape.data_type == "b"}
    assert wide == {"router": 2, "shared_expert.gate_up_proj": 1, "lm_head": 1}


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (LLAMA_70B | {"model_type": "mamba"}, {}, "do not know the architecture with the model_type 'mamba'"),
        (LLAMA_70B | {"architectures": ["LlamaForSequenceClassification"]}, {}, "that generate text"),
        (LLAMA_70B, {"tp": 3}, "--tp 3 does not divide the model's attention heads, 64"),
        (MODELS["qwen2"], {"tp": 7}, "--tp 7 does not divide the model's KV heads, 4"),
        (LLAMA_70B, {"data_type": "fp8"}, "give an fp8 checkpoint"),
        (LLAMA_70B | {"hidden_size": "big"}, {}, "hidden_size"),
        (MODELS["qwen3_next"] | {"layer_types": ["full_attention"]}, {}, "layer_types must name 5 layers"),
        (LLAMA_70B | {"quantization_config": {"quant_algo": "NVFP4"}}, {}, "and not 'NVFP4'"),
        ({"model_type": "llama"}, {}, "missing required field `hidden_size`"),
        ({"model_type": "gemma3"}, {}, "missing required field `hidden_size`"),
        (json.dumps(LLAMA_70B)[:-9], {}, "not valid JSON"),
        (
            LLAMA_70B | {"quantization_config": QUARK_WITH_KV_CACHE | {"layer_quant_config": {"*": {}}}},
            {},
            "schemes for single layers",
        ),
        (LLAMA_70B | {"quantization_config": {"quant_method": "awq"}}, {}, "and not 'awq'"),
        (LLAMA_70B | {"quantization_config": compressed("group", "token", bits=4)}, {}, "and not 'float4'"),
    ],
)
def test_what_we_cannot_follow_is_refused(tmp_path, config, options, message):
    with pytest.raises(InputError, match=f"config.json: .*{message}"):
        read(tmp_path, config, **options)


def test_a_checkpoint_whose_quantization_is_in_another_file_is_not_taken_for_16_bits(tmp_path):
    quantization = {"quant_algo": "FP8", "exclude_modules": ["lm_head", "model.layers.1.mlp*"]}
    (file := tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": quantization}))

    wide = {
        call.label: call.call_count
        for call in read(tmp_path, LLAMA_70B, tokens=8).calls
        if call.shape.data_type == "b"
    }
    assert wide == {"gate_up_proj": 1, "down_proj": 1, "lm_head": 1}

    file.write_text("[]")
    with pytest.raises(InputError, match="beside it does not tell its quantization"):
        read(tmp_path, LLAMA_70B)


@pytest.mark.parametrize("options", [{"tp": 0}, {"tp": "x"}, {"tokens": "1,,2"}, {"tokens": [0]}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match="whole number"):
        ReadOptions(**options)


def test_one_device_can_profile_a_models_folder(tmp_path):
    (folder := tmp_path / "Tiny-1.5B").mkdir()
    shapes = read(folder, config("llama", 32, 56, 1, 4, vocab_size=64), data_type="f32", tokens=4).shapes()

    cli("profile", folder, "--type", "f32", "--tokens", 4, "--device", "cpu", "--out", tmp_path / "out")

    result = read_result(tmp_path / "out")
    assert (result.name, result.measured_shapes) == ("Tiny-1.5B", len(shapes))


@pytest.mark.parametrize("given", ["Llama-3.1-70B", "Llama-3.1-70B/config.json"])
def test_a_split_is_named_after_the_models_folder(tmp_path, given):
    (folder := tmp_path / "Llama-3.1-70B").mkdir()
    shapes = read(folder, LLAMA_70B, tp=8, tokens="1,64").shapes()

    cli("split", tmp_path / given, "--tp", 8, "--tokens", "1,64", "--shards", 1, "--out", tmp_path / "plan")

    (shard,) = (tmp_path / "plan").glob("Llama-3.1-70B*.csv")
    assert read_benchmark(shard).shapes() == shapes
