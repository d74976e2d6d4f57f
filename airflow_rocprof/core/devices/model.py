"""A device, and the user's choice of devices."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import msgspec

from airflow_rocprof.core.errors import InputError

DeviceKind = Literal["gpu", "cpu"]
SELECTION_PATTERN = r"^\s*(auto|cpu|\d+(\s*,\s*\d+)*)\s*$"


class Device(msgspec.Struct, frozen=True, kw_only=True):
    """One GPU, or one CPU core."""

    kind: DeviceKind
    index: int
    """The number by which the user names it: a GPU's place among the usable ones, or the core's number."""
    key: str
    """Names the hardware on its host, whatever the mask or the container."""
    host: str
    model: str
    """Equal for devices whose timings are comparable. A CPU's starts with ``CPU``."""

    @property
    def id(self) -> str:
        return f"{self.host}/{self.key}"


@dataclass(frozen=True)
class DeviceSelection:
    kind: DeviceKind
    indices: tuple[int, ...] = ()
    """Empty for every usable device of the kind."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.match(SELECTION_PATTERN, text):
            raise InputError(f"Devices must be 'auto', 'cpu' or GPU numbers such as '0,2,5', not {text!r}.")
        if (word := text.strip()) in ("auto", "cpu"):
            return cls("cpu" if word == "cpu" else "gpu")
        return cls("gpu", tuple(dict.fromkeys(int(index) for index in text.split(","))))
