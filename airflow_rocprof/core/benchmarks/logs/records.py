"""The fields of a profile log's record. Some builds write stray colons, so it is not read as YAML."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import yaml

from airflow_rocprof.core.util.csv_table import RowError

FUNCTION = re.compile(r"""\b(?:rocblas_function["']?\s*:|function["']?\s*:\s*["']?(?:matmul|\w*gemm))""")
_FIELD = re.compile(r"""\b(\w+)["']?\s*:\s*("[^"]*"|'[^']*'|\[[^][]*\]|\([^()]*\)|[^,{}]*)""")
# A grouped GEMM's record has its members' fields, without braces, in place of a value.
_GROUP_MEMBERS = re.compile(r"\bgrouped_gemm:\s+(?=m:)")
_MEMBER_SIZE = re.compile(r"\b[mnk]:")
_MISSING_COMMA = re.compile(r"(?<=\d)(?= stride_e:)")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,30}")
_EXPONENT_FORM = re.compile(r"-?[0-9.]+e[-+]?[0-9]+")
_LONGEST_YAML_VALUE = 1000


def record_fields(line: str) -> list[dict[str, Any]]:
    if not (function := FUNCTION.search(line)):
        return []
    if FUNCTION.search(line, function.end()):
        raise RowError("two calls are on one line. Each needs a line of its own, starting with '- '.")
    if (opening := line.rfind("{", 0, function.start())) >= 0:
        line, closing, _ = line[opening + 1 :].partition("}")
        if not closing:
            raise RowError("the call is cut short: its '}' is missing. Remove or complete the line.")
    elif not line.lstrip().startswith("- "):
        return []
    if "{" in line:
        raise RowError("a field of the call is a map. Each must be a plain value.")
    line, is_grouped = _GROUP_MEMBERS.subn("grouped_gemm: true, ", line)
    if is_grouped:
        line = _MISSING_COMMA.sub(",", _MEMBER_SIZE.sub(lambda name: name[0].upper(), line))
    return member_fields(_FIELD.findall(line))


def member_fields(texts: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """The fields of each GEMM. A grouped GEMM repeats its sizes and strides, once for each member."""
    fields = {name: _scalar(text.strip()) for name, text in texts}
    if not fields.get("grouped_gemm"):
        return [fields]
    values = defaultdict(list)
    for name, text in texts:
        values[name].append(_scalar(text.strip()))
    return [
        fields | {name: given[member] for name, given in values.items() if member < len(given)}
        for member in range(max(1, *(len(values[name]) for name in "MNK")))
    ]


@functools.lru_cache(maxsize=1024)
def _scalar(text: str) -> Any:
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if len(text) > _LONGEST_YAML_VALUE:
        return text.strip("\"'")  # Only a kernel's or a solution's name is this long.
    try:
        # C++ writes 1e-05, which YAML 1.1 would take for text.
        return float(text) if _EXPONENT_FORM.fullmatch(text) else yaml.load(text, yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError):
        raise RowError(f"{text!r} is not a plain value.") from None
