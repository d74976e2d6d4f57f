"""A Hugging Face ``config.json`` as the GEMMs of one rank of a server, with their types and scales.

The scales follow vLLM 0.36: ``layers/quantization/`` and ``kernels/linear/fp8/`` under ``model_executor``.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from airflow_rocprof.core.benchmarks.calls import SCALAR_SCALE, VECTOR_SCALE, bias_fields, shape_of_call
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.limits import read_whole
from airflow_rocprof.core.benchmarks.model_layers import GIVE_A_LOG, TEXT_MODELS, Layer, model_of
from airflow_rocprof.core.benchmarks.options import token_counts
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.datatypes import type_code, type_name
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.csv_table import RowError

MODEL_FILE = "config.json"
MODELOPT_FILE = "hf_quant_config.json"
"""Beside the config. Older checkpoints of ModelOpt say only there that they are quantized."""
MODEL_START = re.compile(r'\s*\{.*"(?:model_type|architectures)"\s*:', re.DOTALL)
MODEL, BLOCK_FP8_MODEL = "model", "block-fp8-model"
"""The formats, as a plan names them."""

DECODE_TOKENS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
PREFILL_TOKENS = (512, 2048, 8192)
_PADDED_ROWS, _ROW_PADDING = 512, 256
_MODELOPT_UNITS = {"FP8": "tensor", "FP8_PER_CHANNEL_PER_TOKEN": "channel"}
_TOO_UNSTABLE_IN_F16 = ("gemma2", "gemma3_text")


class Fp8(NamedTuple):
    weights: str
    inputs: str
    """What each has a scale for: ``tensor``, ``channel`` or ``block``. The inputs' channels are tokens."""
    ignored: Sequence[str]
    pads_weights: bool = True


def read_model_config(source: Source) -> GemmList:
    try:
        fields = json.loads(read_whole(source.text, source.path))
    except (ValueError, RecursionError) as error:
        raise RowError(f"this model's config is not valid JSON: {error}.") from None
    try:
        return _read(fields, source)
    except msgspec.ValidationError as error:
        raise RowError(f"{error}.") from None


def _read(fields: dict[str, Any], source: Source) -> GemmList:
    if (outer := str(fields.get("model_type"))) in TEXT_MODELS:
        text = msgspec.convert(fields.get("text_config") or {}, dict[str, Any])
        fields = (
            fields | {"model_type": TEXT_MODELS[outer]} | {k: v for k, v in text.items() if v is not None}
        )
        source.note("The vision tower is left out.")
    model = model_of(fields)
    # Early releases of compressed-tensors wrote the second key.
    quantization = fields.get("quantization_config") or fields.get("compression_config")
    fp8 = _fp8(quantization or _modelopt_file(source), source)
    dtype, tp = _data_type(fields, source), int(source.option("tp") or 1)
    layers = Counter((each._replace(modules=()), _scaling(each, fp8)) for each in model.layers(tp))
    head = model.head(tp)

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
    for note in model.notes(tp):
        source.note(note)
    if fp8:
        source.note(_note_on_fp8(fp8, dtype))
    return source.gemm_list(BLOCK_FP8_MODEL if fp8 and fp8.weights == "block" else MODEL)


def _data_type(fields: Mapping[str, Any], source: Source) -> str:
    """As vLLM's ``--dtype auto`` chooses it."""
    if given := source.option("data_type"):
        if type_code(given) not in ("h", "b", "s"):
            raise RowError(f"a model runs in bf16, f16 or f32, not {given}. For fp8, give an fp8 checkpoint.")
        return type_code(given)
    code = type_code(fields.get("dtype") or fields.get("torch_dtype"))
    if code == "b" or (code == "h" and fields["model_type"] not in _TOO_UNSTABLE_IN_F16):
        return code
    source.note("The config names no 16-bit type that vLLM takes, so bf16. Set it with --type (data_type).")
    return "b"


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
    quant_method: str = "unnamed"
    quant_algo: str | None = None
    """ModelOpt's name of the method."""
    weight_block_size: list[int] | None = None
    config_groups: dict[str, _Group] | None = None
    global_quant_config: _Group | None = None
    layer_quant_config: dict[str, _Group] | None = None
    ignored_layers: list[str] | None = None
    modules_to_not_convert: list[str] | None = None
    ignore: list[str] | None = None
    exclude: list[str] | None = None
    exclude_modules: list[str] | None = None


def _modelopt_file(source: Source) -> object:
    if source.path.name != MODEL_FILE or not (path := source.path.with_name(MODELOPT_FILE)).exists():
        return None
    try:
        return json.loads(path.read_bytes())["quantization"]
    except (OSError, ValueError, RecursionError, LookupError, TypeError) as error:
        raise RowError(f"{MODELOPT_FILE} beside it does not tell its quantization: {error!r}.") from None


def _fp8(fields: object, source: Source) -> Fp8 | None:
    if not fields:
        return None
    given = msgspec.convert(fields, _Quantization, strict=False)
    method = given.quant_algo or given.quant_method
    ignored = given.ignored_layers or given.modules_to_not_convert or given.ignore or given.exclude or []
    if method == "fp8":
        unit = "block" if given.weight_block_size else "tensor"
        return Fp8(unit, unit, ignored)
    if unit := _MODELOPT_UNITS.get(method, ""):
        return Fp8(unit, unit, ignored or given.exclude_modules or [], pads_weights=False)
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
    return RowError(f"of quantized models we know fp8, and not {name!r}. {GIVE_A_LOG}")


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
