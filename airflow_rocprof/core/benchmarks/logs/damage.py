"""Tell a whole command line from one that was cut short, or that another process wrote into.

The libraries write their options in a fixed order, and end every line. People may do neither.
"""

import re
from collections.abc import Sequence

from airflow_rocprof.core.benchmarks.features import ACTIVATIONS
from airflow_rocprof.core.model.datatypes import is_known_type, type_code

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
    **dict.fromkeys(("function", "initialization", "composite_compute_type"), "[a-z0-9_]+"),
}
_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
_SIZE = re.compile(r"[MNK]|batch_count|ld.|stride_.")


class DamageCheck:
    """Learns from a log's whole commands where they end."""

    def __init__(self) -> None:
        self._whole: set[tuple[tuple[str, str], ...]] = set()
        # People start as the other two do, so those count only in a log that has them.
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
