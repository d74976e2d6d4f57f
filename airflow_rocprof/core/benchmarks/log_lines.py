"""The fields of one line of a library's log: a command line or a profile record, which may be damaged."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import yaml

from airflow_rocprof.core.benchmarks.calls import ACTIVATIONS, ROCBLAS_GEMM
from airflow_rocprof.core.model.datatypes import is_known_type, library_type, type_code
from airflow_rocprof.core.util.csv_table import RowError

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

FUNCTION = re.compile(r"""\b(?:rocblas_function["']?\s*:|function["']?\s*:\s*["']?(?:matmul|\w*gemm))""")
_FIELD = re.compile(r"""\b(\w+)["']?\s*:\s*("[^"]*"|'[^']*'|\[[^][]*\]|\([^()]*\)|[^,{}]*)""")
# A grouped GEMM's record has its members' fields, without braces, in place of a value.
_GROUP_MEMBERS = re.compile(r"\bgrouped_gemm:\s+(?=m:)")
_MEMBER_SIZE = re.compile(r"\b[mnk]:")
_MISSING_COMMA = re.compile(r"(?<=\d)(?= stride_e:)")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,30}")
_EXPONENT_FORM = re.compile(r"-?[0-9.]+e[-+]?[0-9]+")
_LONGEST_YAML_VALUE = 1000

Options = Sequence[tuple[str, str]]

_HIPBLASLT_START = ("api_method", "M", "N", "K")
_STARTS = (
    _HIPBLASLT_START,
    ("M", "N", "K", "lda", "ldb", "ldc", "ldd", "lde"),  # hipBLASLt's, until 2024.
    ("function", "transA", "transB", "M", "N", "K", "alpha"),  # rocBLAS's.
)
_SWITCHES = frozenset(
    (
        *("any_stride", "flush", "bias_vector", "scaleC", "scaleD", "scaleAlpha_vector", "gradient", "use_e"),
        *("amaxD", "swizzleA", "swizzleB", "grouped_gemm", "c_equal_d", "print_kernel_info", "use_gpu_timer"),
        *("verify", "adaptive", "atomics_allowed", "atomics_not_allowed", "outofplace", "HMM"),
        *("use_user_args", "use_ext", "amaxScaleA", "amaxScaleB", "log_function_name", "log_datatype"),
        "device_scalar_alpha",
    )
)
_WORDS = {
    **dict.fromkeys(("transA", "transB"), "[NTCntc]"),
    **dict.fromkeys(("scaleA", "scaleB"), r"\d+|s|v|true"),
    **dict.fromkeys(_SWITCHES, "true|false|0|1"),
    "activation_type": "|".join(ACTIVATIONS),
    "algo_method": "heuristic|all|index",
    "api_method": "c|mix|cpp",
    "bias_source": "[abd]",
    **dict.fromkeys(("function", "initialization", "composite_compute_type", "int4_encoding"), "[a-z0-9_]+"),
}
_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
_SIZE = re.compile(r"[MNK]|batch_count|ld.|stride_.")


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


class DamageCheck:
    """Tells a logged command that was cut short from a short one that a person typed.

    The libraries write their options in a fixed order, and end every line. People may do neither. Where
    commands end is learned from the whole ones in the same log.
    """

    def __init__(self) -> None:
        self._whole: set[tuple[tuple[str, str], ...]] = set()
        # Hand-written commands start like the other two forms, so those count only where a log has them.
        self._likely_starts: set[tuple[str, ...]] = {_HIPBLASLT_START}
        self._inner_names: set[str] = set()
        self._last_names: set[str] = set()

    def is_damaged(self, options: Options, strays: Sequence[int], *, has_end: bool) -> bool:
        """:param strays: For each word that belongs to no option, how many options precede it."""
        names = [name for name, _ in options]
        # Other text may follow a command, but not stand inside it. Prose has no sizes.
        if not options or (strays and (strays[0] < len(names) or {*names}.isdisjoint("MNK"))):
            return True
        has_end = has_end and not strays
        if not self._is_logged(options, has_end=has_end):
            return False
        if not _is_whole(*options[-1]) or self._ends_early(options, has_end=has_end):
            return True
        if len(self._whole) < 4096:
            self._whole.add(tuple(options))
        self._inner_names.update(names[:-1])
        self._last_names.add(names[-1])
        return False

    def _is_logged(self, options: Options, *, has_end: bool) -> bool:
        """Whether a command starts as the libraries' do, or is cut within such a start."""
        names = tuple(name for name, _ in options if name != "precision")
        if "api_method" in names and len(names) < len(options):
            return False  # hipBLASLt never writes a precision.
        for start in _STARTS:
            if names[: len(start)] == start:
                self._likely_starts.add(start)
                return True
        if not _is_whole(*options[-1]):
            return any(names[:-1] == start[: len(names[:-1])] for start in _STARTS)
        return (
            not has_end and bool(names) and any(names == start[: len(names)] for start in self._likely_starts)
        )

    def _ends_early(self, options: Options, *, has_end: bool) -> bool:
        last, given = options[-1][0], dict(options)
        is_typeless = "compute_type" not in given
        # Only rocBLAS's plain functions, such as sgemm, are logged without a compute type.
        lacks_types = is_typeless and given.get("function", "_ex").endswith("_ex")
        others_go_on = last in self._inner_names and last not in self._last_names
        if has_end:
            return lacks_types and others_go_on
        if tuple(options) in self._whole:
            return False
        may_lack_digits = is_typeless and bool(self._whole) and bool(_SIZE.fullmatch(last))
        return lacks_types or others_go_on or may_lack_digits


def _is_whole(name: str, value: str) -> bool:
    """Whether the last option of a logged command has a value that it can have."""
    if name in _WORDS:
        return bool(re.fullmatch(_WORDS[name], value))
    if "_type" in name or name == "precision":
        return bool(re.fullmatch(r"[a-z0-9_]+_[rc]", value)) or is_known_type(type_code(value))
    return bool(re.fullmatch(_NUMBER, value))
