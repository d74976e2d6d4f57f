"""Tell a whole command line from one that was cut short, or that another process wrote into.

The libraries write their options in a fixed order, and end every line. People may do neither.
"""

import re
from collections.abc import Sequence

from airflow_rocprof.core.benchmarks.features import ACTIVATIONS
from airflow_rocprof.core.model.datatypes import is_known_type, type_code

Options = Sequence[tuple[str, str]]

_ROCBLAS_START = ("function", "transA", "transB", "M", "N", "K", "alpha")
_SWITCHES = frozenset(
    (
        *("any_stride", "flush", "bias_vector", "scaleC", "scaleD", "scaleAlpha_vector", "gradient", "use_e"),
        *("amaxD", "swizzleA", "swizzleB", "grouped_gemm", "c_equal_d", "print_kernel_info", "use_gpu_timer"),
        *("verify", "adaptive", "atomics_allowed", "atomics_not_allowed", "outofplace"),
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
    "initialization": "[a-z_]+",
}
_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
_SIZE = re.compile(r"[MNK]|batch_count|ld.|stride_.")


class DamageCheck:
    """Learns from a log's whole commands where they end."""

    def __init__(self) -> None:
        self._whole: set[tuple[tuple[str, str], ...]] = set()
        self._inner_names: set[str] = set()
        self._last_names: set[str] = set()

    def is_damaged(self, options: Options, strays: Sequence[int], *, has_end: bool) -> bool:
        """:param strays: For each word that belongs to no option, how many options precede it."""
        names = [name for name, _ in options]
        if not options or not self._is_logged(names, has_end=has_end):
            # A person may put a remark after a command, but not inside it. Prose has no sizes.
            return not options or bool(strays and (strays[0] < len(names) or {*names}.isdisjoint("MNK")))
        if strays or not _is_whole(*options[-1]) or self._ends_early(options, has_end=has_end):
            return True
        if len(self._whole) < 4096:
            self._whole.add(tuple(options))
        self._inner_names.update(names[:-1])
        self._last_names.add(names[-1])
        return False

    def _is_logged(self, names: Sequence[str], *, has_end: bool) -> bool:
        """Whether a command starts as the libraries' do."""
        start = tuple(name for name in names if name != "precision")
        if names[0] == "api_method" or start[: len(_ROCBLAS_START)] == _ROCBLAS_START:
            return True
        if has_end or not self._whole:
            return False
        # The cut may lie within that start, so its last name may be any.
        return start[:-1] == _ROCBLAS_START[: max(0, len(start) - 1)]

    def _ends_early(self, options: Options, *, has_end: bool) -> bool:
        last, given = options[-1][0], dict(options)
        lacks_types = "compute_type" not in given and (
            "api_method" in given or given.get("function", "").endswith("_ex")
        )
        others_go_on = last in self._inner_names and last not in self._last_names
        if has_end:
            return lacks_types and others_go_on
        if tuple(options) in self._whole:
            return False
        # A size at the very end may have lost digits.
        return (
            lacks_types or others_go_on or bool(self._whole and (_SIZE.fullmatch(last) or "K" not in given))
        )


def _is_whole(name: str, value: str) -> bool:
    """Whether the last option of a logged command has a value that it can have."""
    if name in _WORDS:
        return bool(re.fullmatch(_WORDS[name], value))
    if name.endswith("_type") or name == "precision":
        return bool(re.fullmatch(r"[a-z0-9_]+_[rc]", value)) or is_known_type(type_code(value))
    return bool(re.fullmatch(_NUMBER, value))
