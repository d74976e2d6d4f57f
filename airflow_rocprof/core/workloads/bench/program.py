"""A benchmark program as it is installed: the options that this version takes, and how it spells them."""

import re
from collections.abc import Sequence
from typing import Any, Self

import msgspec

Options = dict[str, Any]
"""By the name of the command line's option. True is a switch, and a list is several words."""

_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_SCALE_LETTERS = {1: "s", 2: "v"}
_SHORT_NAMES = {"sizem": "m", "sizen": "n", "sizek": "k", "verify": "v", "function": "f", "precision": "r"}


class Program(msgspec.Struct, frozen=True):
    name: str
    gfx_target: str = ""
    options: frozenset[str] = frozenset()
    """Those that its help lists. Empty if it has no help, and is taken to be a current version."""
    scales_are_letters: bool = False
    """As in 2024, when any value but ``s`` and ``v`` silently meant no scale."""
    names_fnuz: bool = True
    """Otherwise ``f8_r`` is its only name for the GPU's own kind of fp8."""

    @classmethod
    def from_help(cls, name: str, text: str, gfx_target: str = "") -> Self:
        options = frozenset(re.findall(r"--(\w[\w-]*)", text))
        if "lda" not in options:
            return cls(name, gfx_target)
        return cls(name, gfx_target, options, "s = scalar" in text, "fnuz" in text)

    @property
    def is_rocblas(self) -> bool:
        return self.name == "rocblas-bench"

    @property
    def has_ocp_fp8(self) -> bool:
        """Whether the GPU computes the standard's fp8. Earlier ones run the fnuz kinds under its names."""
        return self.gfx_target.startswith(("gfx95", "gfx12"))

    def takes(self, option: str) -> bool:
        return not self.options or len(option) == 1 or option in self.options

    def arguments(self, options: Options) -> list[str]:
        words = []
        for name, value in options.items():
            words.append(f"-{name}" if len(name) == 1 else f"--{name}")
            if name in ("scaleA", "scaleB") and self.scales_are_letters:
                words.append(_SCALE_LETTERS.get(value, str(value)))
            elif name == "v" and self.is_rocblas and value is True:
                words.append("1")
            elif value is not True:
                words += map(str, value if isinstance(value, list) else [value])
        return words


def parse_arguments(words: Sequence[str]) -> Options:
    """The options on a command line. Raises ValueError if it does not start with one."""
    found: dict[str, list[str]] = {}
    values = None
    for word in words:
        if flag := _FLAG.fullmatch(word):
            values = found[_SHORT_NAMES.get(flag[1], flag[1])] = [flag[2]] if flag[2] else []
        elif values is None:
            raise ValueError(f"extra_args must start with an option, not with {word!r}")
        else:
            values.append(word)
    return {name: as_number(given[0]) if len(given) == 1 else given or True for name, given in found.items()}


def as_number(text: str) -> int | float | str:
    """The text itself if it is no number."""
    if re.fullmatch(r"[-+]?\d{1,19}", text, re.ASCII):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return text
