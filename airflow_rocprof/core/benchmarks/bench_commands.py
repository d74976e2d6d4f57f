"""Turn a logged command line of hipblaslt-bench or rocblas-bench into the fields of a profile log."""

import re
from typing import Any

from airflow_rocprof.core.benchmarks.call_shapes import ROCBLAS_GEMM
from airflow_rocprof.core.model.datatypes import library_type, type_code

DEFAULT_SIZE = 128
"""What both programs take for an m, n or k that is not given."""

_OPTION = re.compile(r"--?([A-Za-z]\w*)(?:=(.*))?")
_SHELL_SYNTAX = re.compile(r"\s(?:#|\d?>|\|)|[;&]")
_FIELD_NAMES = {
    "m": "M",
    "sizem": "M",
    "n": "N",
    "sizen": "N",
    "k": "K",
    "sizek": "K",
    "transposeA": "transA",
    "transposeB": "transB",
    "batch": "batch_count",
    "f": "function",
    "r": "precision",
    "i": "iters",
    "j": "cold_iters",
    "v": "verify",
}
# Words on hipblaslt-bench's command line that are numbers in its YAML.
HIPBLASLT_CHOICES = {"api_method": ("c", "mix", "cpp"), "algo_method": ("heuristic", "all", "index")}
_MATRIX_TYPES = ("a_type", "b_type", "c_type", "d_type")
HIPBLASLT_COMPUTE_TYPES = {"f32_f16_r": "f32_fast_f16_r", "f32_bf16_r": "f32_fast_bf16_r"}


def split_options(arguments: str) -> tuple[list[tuple[str, str]], list[int]]:
    """Each option's field name and text, as often as it is given. A switch is ``true``.

    Also, for each word that belongs to no option, how many options precede it.
    """
    options: list[tuple[str, str]] = []
    strays = []
    name = None
    for word in _SHELL_SYNTAX.split(arguments, maxsplit=1)[0].split():
        if option := _OPTION.fullmatch(word):
            name = _FIELD_NAMES.get(option[1], option[1])
            options.append((name, option[2] or "true"))
        elif name:
            options[-1], name = (name, word), None
        else:
            strays.append(len(options))
    return options, strays


def hipblaslt_fields(options: dict[str, Any]) -> dict[str, Any]:
    fields = {"function": "matmul", **options}
    _fill_types(fields, fields.pop("precision", "f16_r"))
    compute_type = _spelled(fields.get("compute_type", "f32_r"))
    fields["compute_type"] = f"c_{HIPBLASLT_COMPUTE_TYPES.get(compute_type, compute_type)}"
    for name, choices in HIPBLASLT_CHOICES.items():
        if fields.get(name) in choices:
            fields[name] = choices.index(fields[name])
    return fields


def rocblas_fields(options: dict[str, Any]) -> dict[str, Any]:
    fields = dict(options)
    name = str(fields.pop("function", ""))
    precision = fields.pop("precision", "f32_r")
    if function := ROCBLAS_GEMM.fullmatch(name):
        letter = function["type"] or type_code(precision)
        if not function["ex"] and letter in tuple("hsdcz"):
            name = letter + function["name"]
        else:
            name = function["name"] if function["ex"] else f"{function['name']}_ex"
            _fill_types(fields, precision)
            fields["compute_type"] = _spelled(fields.get("compute_type", precision))
    return {"rocblas_function": f"rocblas_{name}", **fields}


def _fill_types(fields: dict[str, Any], precision: Any) -> None:
    for name in _MATRIX_TYPES:
        fields[name] = _spelled(fields.get(name, precision))


def _spelled(name: Any) -> str:
    """A command line may say ``h`` where a YAML file must say ``f16_r``."""
    return library_type(type_code(name)) or type_code(name)
