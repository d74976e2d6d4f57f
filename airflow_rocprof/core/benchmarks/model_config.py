"""A Hugging Face ``config.json`` as the linear layers of one rank of a server.

The sizes follow vLLM 0.36: ``layers/linear.py``, ``layers/vocab_parallel_embedding.py`` and
``kernels/linear/fp8/`` under its ``model_executor``.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, NamedTuple

import msgspec

from airflow_rocprof.core.benchmarks.calls import SCALAR_SCALE, VECTOR_SCALE, bias_fields, shape_of_call
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.limits import read_whole
from airflow_rocprof.core.benchmarks.options import token_counts
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.datatypes import type_code, type_name
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.csv_table import RowError

MODEL_FILE = "config.json"
MODEL_START = re.compile(r'\s*\{.*"(?:model_type|architectures)"\s*:', re.DOTALL)
MODEL, BLOCK_FP8_MODEL = "model", "block-fp8-model"
"""The formats, as a plan names them."""

DECODE_TOKENS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
PREFILL_TOKENS = (512, 2048, 8192)
_VOCABULARY_MULTIPLE = 64
_PADDED_ROWS, _ROW_PADDING = 512, 256
_GIVE_A_LOG = "Give a log of the server's calls instead."

Size = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Config(msgspec.Struct, kw_only=True):
    model_type: str
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    num_attention_heads: Size
    vocab_size: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    attention_bias: bool | None = None
    qkv_bias: bool | None = None
    mlp_bias: bool | None = None
    num_experts: int | None = None
    num_local_experts: int | None = None
    num_experts_per_tok: Size = 2
    moe_intermediate_size: Size | None = None
    shared_expert_intermediate_size: Count = 0
    decoder_sparse_step: Size = 1
    mlp_only_layers: list[int] | None = None

    @property
    def experts(self) -> int:
        return max(0, self.num_experts or self.num_local_experts or 0)

    @property
    def dense_size(self) -> int:
        return self.intermediate_size

    @property
    def expert_size(self) -> int:
        return self.moe_intermediate_size or self.intermediate_size

    @property
    def shared_size(self) -> int:
        return self.shared_expert_intermediate_size

    def has_experts(self, layer: int) -> bool:
        is_dense = layer in (self.mlp_only_layers or ()) or (layer + 1) % self.decoder_sparse_step
        return bool(self.experts) and not is_dense


class _Llama4(_Config, kw_only=True):
    intermediate_size_mlp: Size = 16384
    interleave_moe_layer_step: Count = 1

    @property
    def dense_size(self) -> int:
        return self.intermediate_size_mlp

    @property
    def shared_size(self) -> int:
        return self.intermediate_size

    def has_experts(self, layer: int) -> bool:
        step = self.interleave_moe_layer_step
        return bool(self.experts and step) and (layer + 1) % step == 0


class _DeepSeek(_Config, kw_only=True):
    q_lora_rank: Size | None = 1536
    kv_lora_rank: Size = 512
    qk_nope_head_dim: Size = 128
    qk_rope_head_dim: Size = 64
    v_head_dim: Size = 128
    n_routed_experts: Count | None
    n_shared_experts: Count | None
    first_k_dense_replace: Count
    moe_layer_freq: Size = 1

    @property
    def experts(self) -> int:
        return self.n_routed_experts or 0

    @property
    def shared_size(self) -> int:
        return self.expert_size * (self.n_shared_experts or 0)

    def has_experts(self, layer: int) -> bool:
        return bool(self.experts) and layer >= self.first_k_dense_replace and layer % self.moe_layer_freq == 0


_GEMMA = {"head_dim": 256, "num_key_value_heads": 4}
# By model_type: what transformers takes for a key that a file leaves out. Gemma 3's files leave out many.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {},
    "llama4_text": {"num_key_value_heads": 8, "head_dim": 128, "vocab_size": 202048}
    | {"num_local_experts": 16, "num_experts_per_tok": 1},
    "mistral": {"num_key_value_heads": 8},
    "ministral": {"num_key_value_heads": 8},
    "ministral3": {"num_key_value_heads": 8, "head_dim": 128},
    "mixtral": {"num_key_value_heads": 8, "num_local_experts": 8},
    "qwen2": {"num_key_value_heads": 32, "qkv_bias": True},
    "qwen2_moe": {"num_key_value_heads": 16, "qkv_bias": True, "num_experts_per_tok": 4}
    | {"num_experts": 60, "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632},
    "qwen3": {"num_key_value_heads": 32, "head_dim": 128},
    "qwen3_moe": {"num_key_value_heads": 4, "num_experts_per_tok": 8}
    | {"num_local_experts": 128, "moe_intermediate_size": 768},
    "gemma": _GEMMA | {"num_key_value_heads": 16},
    "gemma2": _GEMMA,
    "gemma3_text": _GEMMA | {"num_attention_heads": 8, "vocab_size": 262208},
    "deepseek_v2": {"n_routed_experts": 64, "n_shared_experts": 2, "first_k_dense_replace": 0}
    | {"moe_intermediate_size": 1407},
    "deepseek_v3": {"n_routed_experts": 256, "n_shared_experts": 1, "first_k_dense_replace": 3}
    | {"moe_intermediate_size": 2048, "num_experts_per_tok": 8},
    "gpt_oss": {"num_key_value_heads": 8, "head_dim": 64, "attention_bias": True}
    | {"num_local_experts": 128, "num_experts_per_tok": 4},
}
_OWN_KEYS: dict[str, type[_Config]] = {
    "llama4_text": _Llama4,
    "deepseek_v2": _DeepSeek,
    "deepseek_v3": _DeepSeek,
}
_TEXT_MODELS = {"gemma3": "gemma3_text", "llama4": "llama4_text", "mistral3": "mistral"}
"""Models that also see images, with the usual type of their ``text_config``."""


class Layer(NamedTuple):
    label: str
    outputs: int
    inputs: int
    bias: bool = False
    modules: tuple[str, ...] = ()
    """If it can be quantized, its names in a checkpoint: that of its first part, and its own if fused."""


class Fp8(NamedTuple):
    weights: str
    inputs: str
    """What each has a scale for: ``tensor``, ``channel`` or ``block``. The inputs' channels are tokens."""
    ignored: Sequence[str]
    pads_weights: bool = True


def read_model_config(source: Source) -> GemmList:
    # ModelOpt says only in this file that the checkpoint is quantized, and vLLM looks there.
    if source.path.name == MODEL_FILE and source.path.with_name("hf_quant_config.json").exists():
        raise _unknown_quantization("modelopt")
    try:
        fields = json.loads(read_whole(source.text, source.path))
    except (ValueError, RecursionError) as error:
        raise RowError(f"this model's config is not valid JSON: {error}.") from None
    try:
        return _read(fields, source)
    except msgspec.ValidationError as error:
        raise RowError(f"{error}.") from None


def _read(fields: dict[str, Any], source: Source) -> GemmList:
    if (outer := str(fields.get("model_type"))) in _TEXT_MODELS:
        text = msgspec.convert(fields.get("text_config") or {}, dict[str, Any])
        fields = (
            fields | {"model_type": _TEXT_MODELS[outer]} | {k: v for k, v in text.items() if v is not None}
        )
        source.note("The vision tower is left out.")
    config = _config(fields)
    # Early releases of compressed-tensors wrote the second key.
    fp8 = _fp8(fields.get("quantization_config") or fields.get("compression_config"), source)
    dtype, tp = _data_type(fields, source), int(source.option("tp") or 1)
    layers = Counter((each._replace(modules=()), _scaling(each, fp8)) for each in _layers(config, tp))
    head = Layer("lm_head", _part(_padded(config.vocab_size), tp, "padded vocabulary"), config.hidden_size)

    given, tally = token_counts(source.option("tokens")), source.tally
    for tokens in given or (*DECODE_TOKENS, *PREFILL_TOKENS):
        for (layer, scaling), calls in layers.items():
            if given or tokens in PREFILL_TOKENS or layer.label != "kv_b_proj":
                tally.add_shape(_shape(layer, tokens, dtype, scaling), calls, label=layer.label)
        if given or tokens in DECODE_TOKENS:
            tally.add_shape(_shape(head, tokens, dtype, None), label=head.label)

    ranks = f"one of {tp} ranks" if tp > 1 else "the whole model (--tp gives those of one rank)"
    source.note(f"The linear layers of {ranks}, as vLLM runs them.")
    source.note(_note_on_tokens(given))
    if isinstance(config, _DeepSeek):
        source.note(
            "kv_b_proj runs only in prefill. Decode has batched products in its place, which are left out."
        )
    if config.experts:
        source.note(_note_on_experts(config, tp, head))
    if fp8:
        source.note(_note_on_fp8(fp8, dtype))
    return source.gemm_list(BLOCK_FP8_MODEL if fp8 and fp8.weights == "block" else MODEL)


def _config(fields: dict[str, Any]) -> _Config:
    if (family := str(fields.get("model_type"))) not in _DEFAULTS:
        raise RowError(
            f"we do not know the architecture with the model_type {family!r}, only "
            f"{', '.join(sorted([*_DEFAULTS, *_TEXT_MODELS]))}. {_GIVE_A_LOG}"
        )
    for name in msgspec.convert(fields.get("architectures") or [], list[str]):
        if not name.endswith(("ForCausalLM", "ForConditionalGeneration")):
            raise RowError(f"we know the architectures that generate text, and not {name!r}.")
    config: _Config = msgspec.convert(
        _DEFAULTS[family] | fields, _OWN_KEYS.get(family, _Config), strict=False
    )
    # Each family heeds only its own keys.
    if family.startswith(("qwen2", "mi")):
        config.attention_bias = False
    if family != "llama":
        config.mlp_bias = False
    if not family.startswith(("llama", "qwen2_moe")):
        config.qkv_bias = family == "qwen2" or None
    if not family.endswith(("mixtral", "_moe", "llama4_text", "gpt_oss")):
        config.num_experts = config.num_local_experts = None
    return config


def _data_type(fields: Mapping[str, Any], source: Source) -> str:
    """As vLLM's ``--dtype auto`` chooses it."""
    if given := source.option("data_type"):
        if type_code(given) not in ("h", "b", "s"):
            raise RowError(f"a model runs in bf16, f16 or f32, not {given}. For fp8, give an fp8 checkpoint.")
        return type_code(given)
    if (code := type_code(fields.get("dtype") or fields.get("torch_dtype"))) in ("h", "b"):
        return code
    source.note("The config names no 16-bit type, so bf16, as in vLLM. Set it with --type (data_type).")
    return "b"


def _layers(config: _Config, tp: int) -> Iterator[Layer]:
    hidden, heads = config.hidden_size, _part(config.num_attention_heads, tp, "attention heads")
    for number in range(config.num_hidden_layers):
        layer = f"model.layers.{number}"
        mlp = f"{layer}.feed_forward" if isinstance(config, _Llama4) else f"{layer}.mlp"
        if isinstance(config, _DeepSeek):
            yield from _latent_attention(config, heads, f"{layer}.self_attn")
        else:
            yield from _attention(config, heads, tp, f"{layer}.self_attn")
        if not config.has_experts(number):
            yield from _mlp(config, config.dense_size, tp, "", mlp)
            continue
        _part(config.expert_size, tp, "experts' intermediate size")
        yield Layer("router", config.experts, hidden, bias=config.model_type == "gpt_oss")
        if config.shared_size:
            shared = "shared_experts" if isinstance(config, _DeepSeek) else "shared_expert"
            yield from _mlp(config, config.shared_size, tp, f"{shared}.", f"{mlp}.{shared}")
        if config.shared_expert_intermediate_size:
            yield Layer("shared_expert_gate", 1, hidden)


def _attention(config: _Config, heads: int, tp: int, module: str) -> Iterator[Layer]:
    hidden, all_heads = config.hidden_size, config.num_attention_heads
    head_size, all_kv_heads = config.head_dim or hidden // all_heads, config.num_key_value_heads or all_heads
    # With more ranks than KV heads, each rank has a copy of one.
    kv_heads = 1 if tp % all_kv_heads == 0 else _part(all_kv_heads, tp, "KV heads")
    # Only the first rank adds the bias of a layer that is split by its inputs. These are that rank's layers.
    o_bias = bool(config.attention_bias)
    qkv_bias = o_bias if config.qkv_bias is None else config.qkv_bias
    names = (f"{module}.q_proj", f"{module}.qkv_proj")
    yield Layer("qkv_proj", (heads + 2 * kv_heads) * head_size, hidden, qkv_bias, names)
    yield Layer("o_proj", hidden, heads * head_size, o_bias, (f"{module}.o_proj",))


def _latent_attention(config: _DeepSeek, heads: int, module: str) -> Iterator[Layer]:
    """Every rank has the whole of the layers that compress, and its heads' part of the others."""

    def layer(label: str, outputs: int, inputs: int, *parts: str) -> Layer:
        return Layer(label, outputs, inputs, modules=tuple(f"{module}.{name}" for name in (*parts, label)))

    hidden, latent = config.hidden_size, config.kv_lora_rank + config.qk_rope_head_dim
    queries = heads * (config.qk_nope_head_dim + config.qk_rope_head_dim)
    if config.q_lora_rank:
        yield layer("fused_qkv_a_proj", config.q_lora_rank + latent, hidden, "q_a_proj")
        yield layer("q_b_proj", queries, config.q_lora_rank)
    else:
        yield layer("kv_a_proj_with_mqa", latent, hidden)
        yield layer("q_proj", queries, hidden)
    yield layer("kv_b_proj", heads * (config.qk_nope_head_dim + config.v_head_dim), config.kv_lora_rank)
    yield layer("o_proj", hidden, heads * config.v_head_dim)


def _mlp(config: _Config, size: int, tp: int, prefix: str, module: str) -> Iterator[Layer]:
    size, bias = _part(size, tp, "intermediate size"), bool(config.mlp_bias)
    names = (f"{module}.gate_proj", f"{module}.gate_up_proj")
    yield Layer(f"{prefix}gate_up_proj", 2 * size, config.hidden_size, bias, names)
    yield Layer(f"{prefix}down_proj", config.hidden_size, size, bias, (f"{module}.down_proj",))


def _part(size: int, tp: int, what: str) -> int:
    if size % tp:
        raise RowError(f"--tp {tp} does not divide the model's {what}, {size}.")
    return size // tp


def _padded(vocabulary: int) -> int:
    return -(-vocabulary // _VOCABULARY_MULTIPLE) * _VOCABULARY_MULTIPLE


def _shape(layer: Layer, tokens: int, dtype: str, fp8: Fp8 | None) -> Shape:
    fields: dict[str, Any] = {"transA": "T", "M": layer.outputs, "N": tokens, "K": layer.inputs}
    fields |= {"a_type": "f8" if fp8 else dtype, "c_type": dtype}
    bias = bias_fields(dtype) if layer.bias else {}
    if fp8:
        scale = SCALAR_SCALE
        if (fp8.weights, fp8.inputs, dtype) == ("channel", "channel", "b"):
            scale = VECTOR_SCALE
        elif "channel" in (fp8.weights, fp8.inputs):  # vLLM applies such scales, and the bias, afterwards.
            fields["c_type"], bias = "s", {}
        fields |= {"scaleA": scale, "scaleB": scale}
        if fp8.weights == "tensor" and fp8.pads_weights and layer.inputs % _PADDED_ROWS == 0:
            fields["lda"] = layer.inputs + _ROW_PADDING
    return shape_of_call("hipblaslt", fields | bias)


class _Scheme(msgspec.Struct):
    """How compressed-tensors, or AMD's Quark, quantizes the weights or the inputs."""

    type: str = ""
    num_bits: int = 0
    strategy: str = ""
    dynamic: Any = False
    dtype: str = ""
    qscheme: str = ""

    @property
    def scaled_by(self) -> str:
        if (self.type, self.num_bits) != ("float", 8) and self.dtype != "fp8_e4m3":
            raise _unknown_quantization(self.dtype or f"{self.type}{self.num_bits}")
        unit = self.strategy or self.qscheme.removeprefix("per_")
        return "channel" if unit in ("channel", "token") else "tensor" if unit == "tensor" else "block"


class _Group(msgspec.Struct):
    targets: list[str] = msgspec.field(default_factory=lambda: ["Linear"])
    weights: _Scheme | None = None
    input_activations: _Scheme | None = None
    weight: _Scheme | None = None
    input_tensors: _Scheme | None = None


class _Quantization(msgspec.Struct):
    quant_method: str
    weight_block_size: list[int] | None = None
    config_groups: dict[str, _Group] | None = None
    global_quant_config: _Group | None = None
    layer_quant_config: dict[str, _Group] | None = None
    ignored_layers: list[str] | None = None
    modules_to_not_convert: list[str] | None = None
    ignore: list[str] | None = None
    exclude: list[str] | None = None


def _fp8(fields: object, source: Source) -> Fp8 | None:
    if not fields:
        return None
    given = msgspec.convert(fields, _Quantization, strict=False)
    method = given.quant_method
    ignored = given.ignored_layers or given.modules_to_not_convert or given.ignore or given.exclude or []
    if method == "fp8":
        unit = "block" if given.weight_block_size else "tensor"
        return Fp8(unit, unit, ignored)
    if method == "fbgemm_fp8":
        return Fp8("channel", "channel", ignored)
    if method == "mxfp4":
        source.note("Of an mxfp4 checkpoint, vLLM runs only the routed experts in fp4.")
        return None
    groups = [*(given.config_groups or {}).values(), *filter(None, [given.global_quant_config])]
    if method not in ("compressed-tensors", "quark") or not groups:
        raise _unknown_quantization(method)
    # For an fp8 KV cache, Quark repeats its scheme for k_proj and v_proj, with one for their outputs.
    group, *others = *groups, *(given.layer_quant_config or {}).values()
    if group.targets != ["Linear"] or any(other != group for other in others):
        raise _unknown_quantization(f"{method} with schemes for single layers")
    weights = (group.weights or group.weight or _Scheme()).scaled_by
    if not (inputs := group.input_activations or group.input_tensors):
        source.note("Only the weights are fp8. vLLM converts them, and computes in 16 bits.")
        return None
    # vLLM gives every dynamic input of compressed-tensors a scale for each token.
    unit = "block" if weights == "block" else "channel" if inputs.dynamic else inputs.scaled_by
    return Fp8(weights, unit, ignored, pads_weights=method != "quark")


def _unknown_quantization(name: str) -> RowError:
    return RowError(f"of quantized models we know fp8, and not {name!r}. {_GIVE_A_LOG}")


def _scaling(layer: Layer, fp8: Fp8 | None) -> Fp8 | None:
    if not fp8 or not layer.modules:
        return None
    is_ignored = any(_names(pattern, module) for pattern in fp8.ignored for module in layer.modules)
    return None if is_ignored else fp8._replace(ignored=())


def _names(pattern: str, module: str) -> bool:
    """A checkpoint names a layer by its path, a part of that, a glob pattern or a regular expression."""
    # Models that see images have their text model at one of the two longer paths.
    paths = (module, f"language_model.{module}", module.replace("model.", "model.language_model.", 1))
    if pattern.startswith("re:"):
        try:
            return any(re.match(pattern.removeprefix("re:"), path) for path in paths)
        except re.error as error:
            raise RowError(f"the pattern {pattern!r} is no regular expression: {error}.") from None
    if "*" in pattern:
        return any(fnmatchcase(path, pattern) for path in paths)
    return f".{pattern.replace('language_model.', '')}." in f".{module}."


def _note_on_tokens(given: Sequence[int]) -> str:
    if given:
        return "The calls are those of one step of each size. The head counts every token, as in decode."
    decode, prefill = (", ".join(map(str, counts)) for counts in (DECODE_TOKENS, PREFILL_TOKENS))
    return (
        f"No tokens given, so one step each of {decode} (decode) and {prefill} (prefill, without the head, "
        "which sees only a prompt's last token). Set them with --tokens."
    )


def _note_on_experts(config: _Config, tp: int, head: Layer) -> str:
    size = config.expert_size / tp
    layers = sum(map(config.has_experts, range(config.num_hidden_layers)))
    routed = layers * config.num_experts_per_tok * 3 * size * config.hidden_size
    listed = sum(layer.outputs * layer.inputs for layer in (*_layers(config, tp), head))
    return (
        f"The routed experts are left out: they are {routed / (routed + listed):.0%} of the FLOPs of a "
        "token's linear layers, and servers run them in kernels of their own."
    )


def _note_on_fp8(fp8: Fp8, dtype: str) -> str:
    if fp8.weights == "block":
        return (
            "The checkpoint has block scales, which servers run in aiter or Triton, never in hipBLASLt. "
            "Its fp8 layers are timed with one scale for each matrix instead."
        )
    return (
        f"The checkpoint is fp8, with weight scales by {fp8.weights}. The head, the router and the layers "
        f"that it ignores stay {type_name(dtype)}."
    )
