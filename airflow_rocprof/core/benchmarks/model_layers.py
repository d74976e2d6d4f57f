"""The architectures that we know, and the linear layers of one rank of each.

The sizes follow vLLM 0.36: ``models/``, ``layers/linear.py`` and ``layers/vocab_parallel_embedding.py``
under its ``model_executor``.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec

from airflow_rocprof.core.util.csv_table import RowError

GIVE_A_LOG = "Give a log of the server's calls instead."
_VOCABULARY_MULTIPLE = 64

Size = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Layer(NamedTuple):
    label: str
    outputs: int
    inputs: int
    bias: bool = False
    modules: tuple[str, ...] = ()
    """If it can be quantized, its names in a checkpoint: that of its first part, and its own if fused."""


Layers = Iterator[Layer]


class Model(msgspec.Struct, kw_only=True):
    """Llama's architecture, with or without experts. The fields are the keys of a config."""

    mlp_name: ClassVar[str] = "mlp"
    shared_name: ClassVar[str] = "shared_expert"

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
    num_experts: Count | None = None
    num_local_experts: Count | None = None
    num_experts_per_tok: Size = 2
    moe_intermediate_size: Size | None = None
    shared_expert_intermediate_size: Count = 0
    decoder_sparse_step: Size = 1
    mlp_only_layers: list[int] | None = None

    @property
    def experts(self) -> int:
        return self.num_experts or self.num_local_experts or 0

    @property
    def expert_size(self) -> int:
        return self.moe_intermediate_size or self.intermediate_size

    @property
    def shared_size(self) -> int:
        return self.shared_expert_intermediate_size

    def dense_size(self, number: int) -> int:
        """0 for a layer that has experts in place of its dense part."""
        return 0 if self.has_experts(number) else self.intermediate_size

    def has_experts(self, number: int) -> bool:
        is_dense = number in (self.mlp_only_layers or ()) or (number + 1) % self.decoder_sparse_step
        return bool(self.experts) and not is_dense

    def layers(self, tp: int) -> Layers:
        """All but the head."""
        for number in range(self.num_hidden_layers):
            mlp = f"model.layers.{number}.{self.mlp_name}"
            yield from self._attention(number, tp)
            yield from self._mlp(self.dense_size(number), tp, "", mlp)
            if self.has_experts(number):
                _part(self.expert_size, tp, "experts' intermediate size")
                yield Layer("router", self.experts, self.hidden_size, bias=self.model_type == "gpt_oss")
                yield from self._mlp(self.shared_size, tp, f"{self.shared_name}.", mlp)
                if self.shared_expert_intermediate_size:
                    yield Layer("shared_expert_gate", 1, self.hidden_size)

    def head(self, tp: int) -> Layer:
        padded = -(-self.vocab_size // _VOCABULARY_MULTIPLE) * _VOCABULARY_MULTIPLE
        return Layer("lm_head", _part(padded, tp, "padded vocabulary"), self.hidden_size)

    def notes(self, tp: int) -> Iterator[str]:
        """Where the layers are not all that a server runs."""
        if not self.experts:
            return
        layers = sum(map(self.has_experts, range(self.num_hidden_layers)))
        routed = layers * self.num_experts_per_tok * 3 * self.expert_size / tp * self.hidden_size
        listed = sum(layer.outputs * layer.inputs for layer in (*self.layers(tp), self.head(tp)))
        yield (
            f"The routed experts are left out: they are {routed / (routed + listed):.0%} of the FLOPs of a "
            "token's linear layers, and servers run them in kernels of their own."
        )

    def _attention(self, number: int, tp: int) -> Layers:
        yield from self._projections(number, *self._widths(tp))

    def _widths(self, tp: int) -> tuple[int, int]:
        """Of a rank's queries, and of its keys and values together."""
        heads = self.num_attention_heads
        size, kv_heads = self.head_dim or self.hidden_size // heads, self.num_key_value_heads or heads
        queries = _part(heads, tp, "attention heads") * size
        # With more ranks than KV heads, each rank has a copy of one.
        return queries, 2 * size * (1 if tp % kv_heads == 0 else _part(kv_heads, tp, "KV heads"))

    def _projections(self, number: int, queries: int, others: int) -> Layers:
        # Only the first rank adds the bias of a layer that is split by its inputs. These are that rank's.
        module, o_bias = f"model.layers.{number}.self_attn", bool(self.attention_bias)
        bias, label = o_bias if self.qkv_bias is None else self.qkv_bias, "qkv_proj" if others else "q_proj"
        yield _layer(module, label, queries + others, self.hidden_size, "q_proj")._replace(bias=bias)
        yield _layer(module, "o_proj", self.hidden_size, queries)._replace(bias=o_bias)

    def _mlp(self, size: int, tp: int, prefix: str, module: str) -> Layers:
        if size := _part(size, tp, "intermediate size"):
            up = _layer(module, f"{prefix}gate_up_proj", 2 * size, self.hidden_size, f"{prefix}gate_proj")
            down = _layer(module, f"{prefix}down_proj", self.hidden_size, size)
            yield from (each._replace(bias=bool(self.mlp_bias)) for each in (up, down))


class _Llama4(Model, kw_only=True):
    mlp_name = "feed_forward"

    intermediate_size_mlp: Size = 16384
    interleave_moe_layer_step: Count = 1

    @property
    def shared_size(self) -> int:
        return self.intermediate_size

    def dense_size(self, number: int) -> int:
        return 0 if self.has_experts(number) else self.intermediate_size_mlp

    def has_experts(self, number: int) -> bool:
        step = self.interleave_moe_layer_step
        return bool(self.experts and step) and (number + 1) % step == 0


class _DeepSeek(Model, kw_only=True):
    shared_name = "shared_experts"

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

    def has_experts(self, number: int) -> bool:
        return (
            bool(self.experts) and number >= self.first_k_dense_replace and not number % self.moe_layer_freq
        )

    def notes(self, tp: int) -> Iterator[str]:
        yield "kv_b_proj runs only in prefill. Decode has batched products in its place, which are left out."
        yield from super().notes(tp)

    def _attention(self, number: int, tp: int) -> Layers:
        """Every rank has the whole of the layers that compress, and its heads' part of the others."""
        module, hidden = f"model.layers.{number}.self_attn", self.hidden_size
        heads, rank = _part(self.num_attention_heads, tp, "attention heads"), self.kv_lora_rank
        queries, latent = (
            heads * (self.qk_nope_head_dim + self.qk_rope_head_dim),
            rank + self.qk_rope_head_dim,
        )
        if self.q_lora_rank:
            yield _layer(module, "fused_qkv_a_proj", self.q_lora_rank + latent, hidden, "q_a_proj")
            yield _layer(module, "q_b_proj", queries, self.q_lora_rank)
        else:
            yield _layer(module, "kv_a_proj_with_mqa", latent, hidden)
            yield _layer(module, "q_proj", queries, hidden)
        yield _layer(module, "kv_b_proj", heads * (self.qk_nope_head_dim + self.v_head_dim), rank)
        yield _layer(module, "o_proj", hidden, heads * self.v_head_dim)


class _Hybrid(Model, kw_only=True):
    """Every few layers have full attention, and the others a cheaper kind."""

    layer_types: list[Literal["full_attention", "sliding_attention", "linear_attention"]] | None = None
    full_attention_interval: Size = 4

    def __post_init__(self) -> None:
        if self.layer_types and len(self.layer_types) != self.num_hidden_layers:
            raise ValueError(f"layer_types must name {self.num_hidden_layers} layers")

    def _is_full(self, number: int) -> bool:
        if self.layer_types:
            return self.layer_types[number] == "full_attention"
        return (number + 1) % self.full_attention_interval == 0


class _QwenNext(_Hybrid, kw_only=True):
    linear_key_head_dim: Size = 128
    linear_value_head_dim: Size = 128
    linear_num_key_heads: Size = 16
    linear_num_value_heads: Size = 32

    def _attention(self, number: int, tp: int) -> Layers:
        if self._is_full(number):
            queries, keys_and_values = self._widths(tp)
            yield from self._projections(number, queries, keys_and_values + queries)  # Each query has a gate.
            return
        module, hidden = f"model.layers.{number}.linear_attn", self.hidden_size
        keys = _part(self.linear_num_key_heads, tp, "linear key heads") * self.linear_key_head_dim
        heads = _part(self.linear_num_value_heads, tp, "linear value heads")
        values = heads * self.linear_value_head_dim
        yield _layer(module, "in_proj_qkvz", 2 * (keys + values), hidden, "in_proj_qkv")
        yield _layer(module, "in_proj_ba", 2 * heads, hidden, "in_proj_b")
        yield _layer(module, "out_proj", hidden, values)


class _Heads(msgspec.Struct):
    head_dim: Size | None = None
    num_key_value_heads: Size | None = None


class _Gemma4(_Hybrid, kw_only=True):
    full_attention_interval: Size = 6
    global_head_dim: Size = 512
    num_global_key_value_heads: Size | None = None
    attention_k_eq_v: bool = False
    per_layer_config: dict[str, _Heads] | None = None
    """What transformers now saves in place of the sizes of the global heads, by the layer's number."""
    num_kv_shared_layers: Count = 0
    use_double_wide_mlp: bool = False
    hidden_size_per_layer_input: Count | None = 0
    top_k_experts: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.num_experts_per_tok = self.top_k_experts or self.num_experts_per_tok

    def dense_size(self, number: int) -> int:
        return self.intermediate_size * (2 if self.use_double_wide_mlp and self._shares_kv(number) else 1)

    def layers(self, tp: int) -> Layers:
        yield from super().layers(tp)
        if size := self.hidden_size_per_layer_input:
            outputs = _part(size * self.num_hidden_layers, tp, "inputs for single layers")
            yield _layer("model", "per_layer_model_projection", outputs, self.hidden_size)
            for number in range(self.num_hidden_layers):
                yield _layer(f"model.layers.{number}", "per_layer_input_gate", size, self.hidden_size)
                yield _layer(f"model.layers.{number}", "per_layer_projection", self.hidden_size, size)

    def notes(self, tp: int) -> Iterator[str]:
        yield from super().notes(tp)
        if self.experts:
            yield "The router's result has 16 bits here, and 32 in vLLM."

    def _shares_kv(self, number: int) -> bool:
        return number >= self.num_hidden_layers - self.num_kv_shared_layers

    def _attention(self, number: int, tp: int) -> Layers:
        own = _Heads()
        if self.per_layer_config is not None:
            own = next((v for k, v in self.per_layer_config.items() if k.zfill(5) == f"{number:05}"), own)
        elif self._is_full(number) or number == self.num_hidden_layers - 1:
            own = _Heads(
                self.global_head_dim, self.num_global_key_value_heads if self.attention_k_eq_v else None
            )
        changes = {name: size for name, size in msgspec.structs.asdict(own).items() if size}
        # Where the values are the keys, vLLM computes both all the same.
        queries, keys_and_values = msgspec.structs.replace(self, **changes)._widths(tp)
        yield from self._projections(number, queries, 0 if self._shares_kv(number) else keys_and_values)


def _layer(module: str, label: str, outputs: int, inputs: int, *parts: str) -> Layer:
    return Layer(label, outputs, inputs, modules=tuple(f"{module}.{name}" for name in (*parts, label)))


def _part(size: int, tp: int, what: str) -> int:
    if size % tp:
        raise RowError(f"--tp {tp} does not divide the model's {what}, {size}.")
    return size // tp


def _defaults(kv_heads: int | None, head_dim: int | None = None, **others: Any) -> dict[str, Any]:
    return {"num_key_value_heads": kv_heads, "head_dim": head_dim, **others}


def _experts(count: int, per_token: int, size: int | None = None, shared: int = 0) -> dict[str, Any]:
    """Files name the count in either way."""
    sizes = {"moe_intermediate_size": size, "shared_expert_intermediate_size": shared}
    return {"num_experts": None, "num_local_experts": count, "num_experts_per_tok": per_token, **sizes}


_OPTIONAL = {"attention_bias", "qkv_bias", "mlp_bias", "num_experts", "num_local_experts"}
"""A family heeds one of these keys only if it has a default for it."""
_BIAS, _QKV_BIAS = {"attention_bias": False}, {"qkv_bias": True}
_GEMMA = _defaults(4, 256) | _BIAS
_GEMMA_4 = _GEMMA | {"num_attention_heads": 8, "vocab_size": 262144, "num_experts": None}
_QWEN_NEXT = _defaults(2, 256, intermediate_size=5632) | _BIAS
_DEEPSEEK_V2 = {"n_routed_experts": 64, "n_shared_experts": 2, "first_k_dense_replace": 0}
_DEEPSEEK_V3 = {"n_routed_experts": 256, "n_shared_experts": 1, "first_k_dense_replace": 3}
# By model_type, with what transformers takes for a key that a file leaves out. Gemma 3's leave out many.
_FAMILIES: dict[str, tuple[type[Model], dict[str, Any]]] = {
    "llama": (Model, _BIAS | {"qkv_bias": None, "mlp_bias": False}),
    "llama4_text": (_Llama4, _defaults(8, 128, vocab_size=202048) | _BIAS | _experts(16, 1)),
    "mistral": (Model, _defaults(8)),
    "ministral": (Model, _defaults(8)),
    "ministral3": (Model, _defaults(8, 128)),
    "mixtral": (Model, _defaults(8) | _experts(8, 2)),
    "qwen2": (Model, _defaults(32) | _QKV_BIAS),
    "qwen2_moe": (Model, _defaults(16) | _QKV_BIAS | _experts(60, 4, 1408, shared=5632)),
    "qwen2_vl_text": (Model, _defaults(8) | _QKV_BIAS),
    "qwen2_5_vl_text": (Model, _defaults(8) | _QKV_BIAS),
    "qwen3": (Model, _defaults(32, 128) | _BIAS),
    "qwen3_moe": (Model, _defaults(4) | _BIAS | _experts(128, 8, 768)),
    "qwen3_vl_text": (Model, _defaults(32, 128) | _BIAS),
    "qwen3_vl_moe_text": (Model, _defaults(16) | _BIAS | _experts(60, 4, 1408)),
    "qwen3_next": (_QwenNext, _QWEN_NEXT | _experts(512, 10, 512, shared=512)),
    "qwen3_5_text": (_QwenNext, _defaults(4, 256) | _BIAS),
    "qwen3_5_moe_text": (_QwenNext, _QWEN_NEXT | _experts(256, 8, 512, shared=512)),
    "gemma": (Model, _defaults(16, 256) | _BIAS),
    "gemma2": (Model, _GEMMA),
    "gemma3_text": (Model, _GEMMA | {"num_attention_heads": 8, "vocab_size": 262208}),
    "gemma4_text": (_Gemma4, _GEMMA_4 | {"hidden_size_per_layer_input": 256}),
    "gemma4_unified_text": (_Gemma4, _GEMMA_4),
    "deepseek_v2": (_DeepSeek, _DEEPSEEK_V2 | {"moe_intermediate_size": 1407}),
    "deepseek_v3": (_DeepSeek, _DEEPSEEK_V3 | {"moe_intermediate_size": 2048, "num_experts_per_tok": 8}),
    "gpt_oss": (Model, _defaults(8, 64, attention_bias=True) | _experts(128, 4)),
}
TEXT_MODELS = {name.removesuffix("_text"): name for name in _FAMILIES if name.endswith("_text")}
"""Models that also see images, with the usual type of their ``text_config``."""
TEXT_MODELS["mistral3"] = "mistral"


def model_of(fields: Mapping[str, Any]) -> Model:
    if (family := str(fields.get("model_type"))) not in _FAMILIES:
        known = ", ".join(sorted({name.removesuffix("_text") for name in (*_FAMILIES, *TEXT_MODELS)}))
        raise RowError(
            f"we do not know the architecture with the model_type {family!r}, only {known}. {GIVE_A_LOG}"
        )
    for name in msgspec.convert(fields.get("architectures") or [], list[str]):
        if not name.endswith(("ForCausalLM", "ForConditionalGeneration")):
            raise RowError(f"we know the architectures that generate text, and not {name!r}.")
    kind, defaults = _FAMILIES[family]
    heeded = {key: value for key, value in fields.items() if key in defaults or key not in _OPTIONAL}
    return msgspec.convert(defaults | heeded, kind, strict=False)
