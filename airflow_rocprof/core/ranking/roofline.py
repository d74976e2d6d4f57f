"""The roofline: what one call asks of a device, and what each GPU can reach."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from airflow_rocprof.core.model.datatypes import element_bytes, library_type, type_code
from airflow_rocprof.core.model.problem_key import ShapeDetails, stored_extents
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import NESTED_OPTIONS, option

_COMPLEX_TYPES = ("c", "z")

_SAME_RATE = {"c": "s", "z": "d", "b8": "f8", "f8n": "f8", "b8n": "f8", "b6": "f6"}
"""The types that run on the matrix cores of another."""


class Demand(NamedTuple):
    flops: int
    bytes: float
    """With each matrix read or written once."""
    math_type: str
    """The type whose peak applies."""


def demand_of(shape: Shape) -> Demand:
    try:
        details = ShapeDetails.of(shape)
    except ValueError:  # A user's own workload may write any key, which must not cost it the report.
        details = ShapeDetails.of(msgspec.structs.replace(shape, problem_key=""))
    types = {"a": details.a_type, "b": details.b_type, "d": details.dest_type}
    if details.beta != "0":
        types["c"] = details.c_type
    extents, moved = stored_extents(shape), 0.0
    for matrix, code in types.items():
        rows, columns = extents[matrix]
        copies = shape.batch if details.strides[matrix] else 1  # With a stride of 0, the batch shares one.
        moved += rows * columns * copies * element_bytes(code)
    # A complex multiply-add is four real ones.
    flops = shape.flops * (4 if shape.data_type in _COMPLEX_TYPES else 1)
    wider_input = max(details.a_type, details.b_type, key=element_bytes)
    return Demand(flops, moved, "x" if details.compute_type == "x" else wider_input)


@dataclass(frozen=True, kw_only=True)
class Peaks:
    name: str
    gbps: float | None = None
    tflops: Mapping[str, float] = field(default_factory=dict)
    """By type code."""
    source: str = ""

    def tflops_of(self, code: str) -> float | None:
        return self.tflops.get(code) or self.tflops.get(_SAME_RATE.get(code, code))


class _Card(NamedTuple):
    name: str
    compute_units: int
    pci_ids: str
    """With those of its virtual functions."""
    gbps: float
    tflops: Mapping[str, float]
    source: str


def _scaled(tflops: Mapping[str, float], factor: float) -> dict[str, float]:
    return {code: rate * factor for code, rate in tflops.items()}


_GFX942 = {"s": 163, "d": 81, "i8": 2600}
_MI300X = {"h": 654, "b": 708, "f8": 1273, **_GFX942}
_MI325X = {"h": 794, "b": 843, "f8": 1519, **_GFX942}
_MI355X = {"h": 1686, "b": 1686, "f8": 3567, "f6": 4574, "f4": 5663, "s": 137, "d": 68}
_MI210 = {"h": 181, "b": 181, "i8": 181, "s": 45.3, "d": 45.3}
_MI300A = _scaled(_MI300X, 228 / 304) | {"d": 122.6}
_MI350X = _scaled(_MI355X, 2.2 / 2.4)

_ONE_DIE = "AMD's data sheet, for one of the card's two dies"
_MEASURED = "AMD's max-achievable FLOPs for 16 and 8-bit floats, TraceLens's for fp64, else its data sheet"
_FEWER_UNITS = "the MI300X's rates, for 228 of its 304 compute units, and AMD's data sheet for fp64"
_LOWER_CLOCK = "the MI355X's achievable rates, at 2.2 of its 2.4 GHz"
# docs/reference/rank.md names the sources, and says which of their figures are left out, and why.
_CARDS = (
    _Card("MI210", 104, "0x740f 0x7410", 1638, _MI210, "AMD's data sheet"),
    _Card("MI250X", 110, "0x7408 0x740c", 1638, _scaled(_MI210, 110 / 104), _ONE_DIE),
    _Card("MI250", 104, "0x740c", 1638, _MI210, _ONE_DIE),
    _Card("MI300A", 228, "0x74a0 0x74b4", 5300, _MI300A, _FEWER_UNITS),
    _Card("MI300X", 304, "0x74a1 0x74b5 0x74a9 0x74bd", 5300, _MI300X, _MEASURED),
    _Card("MI325X", 304, "0x74a5 0x74b9", 6000, _MI325X, _MEASURED),
    _Card("MI350X", 256, "0x75a0 0x75b0", 8000, _MI350X, _LOWER_CLOCK),
    _Card("MI355X", 256, "0x75a3 0x75b3", 8000, _MI355X, "the achievable rates in AMD's TraceLens"),
)
KNOWN_DEVICES = ", ".join(card.name for card in _CARDS)
_PARTITIONS = {"dpx": 2, "qpx": 4, "cpx": 8}


def published_peaks(device_model: str) -> Peaks | None:
    """For a model such as ``gfx942 38CU 0x74a1`` or ``AMD Instinct MI300X``. A partition gets its share."""
    words = re.findall(r"[a-z0-9]+", device_model.lower())
    if not (cards := [card for card in _CARDS if {card.name.lower(), *card.pci_ids.split()} & set(words)]):
        return None
    # The MI250 and the MI250X share an id.
    card = min(cards, key=lambda card: abs(card.compute_units - _compute_units(card, words)))
    units = _compute_units(card, words)
    share = min(1, units / card.compute_units)
    name = f"{units} of the {card.compute_units} compute units of an {card.name}" if share < 1 else card.name
    # The partitions of a card work at the same time, so they share its bandwidth as well.
    return Peaks(name=name, gbps=card.gbps * share, tflops=_scaled(card.tflops, share), source=card.source)


def _compute_units(card: _Card, words: list[str]) -> int:
    for word in words:
        if counted := re.fullmatch(r"([1-9]\d{0,3})cu", word):
            return int(counted[1])
        if word in _PARTITIONS:
            return card.compute_units // _PARTITIONS[word]
    return card.compute_units


@dataclass(frozen=True, kw_only=True)
class RankOptions:
    device: str = option(
        "", f"The GPU that ran the shapes, in place of the input's: {KNOWN_DEVICES}.", "NAME", templated=True
    )
    peak_tflops: dict[str, float] = option(
        dict, "The TFLOP/s that the device reaches with a type, such as ``bf16=700``.", NESTED_OPTIONS
    )
    peak_gbps: float | None = option(None, "The GB/s that the device's memory reaches.", "GB/S")
    launch_us: float = option(4.0, "The microseconds that even the smallest GEMM takes.", "US")

    def __post_init__(self) -> None:
        if self.device and not published_peaks(self.device):
            raise InputError(
                f"There are no published peaks for {self.device!r}, only for {KNOWN_DEVICES}. "
                "Give its peak TFLOP/s and GB/s instead."
            )
        if unknown := [name for name in self.peak_tflops if not library_type(type_code(name))]:
            raise InputError(f"A peak is given for {unknown[0]!r}, which is no type such as bf16 or fp8.")
        for rate in (*self.peak_tflops.values(), self.peak_gbps):
            if rate is not None and not 0 < rate < math.inf:
                raise InputError(f"A peak must be a number above 0, not {rate!r}.")
        if not 0 <= self.launch_us < math.inf:
            raise InputError(f"A launch must take 0 microseconds or more, not {self.launch_us!r}.")

    def peaks_of(self, device_model: str) -> Peaks:
        """The published peaks, with the user's in their place. They are empty if there are neither."""
        unknown = Peaks(name=device_model or "an unnamed device")
        peaks = published_peaks(self.device or device_model) or unknown
        if not (self.peak_tflops or self.peak_gbps):
            return peaks
        return replace(
            peaks,
            gbps=self.peak_gbps or peaks.gbps,
            tflops={**peaks.tflops, **{type_code(name): rate for name, rate in self.peak_tflops.items()}},
            source=f"yours, and for the rest {peaks.source}" if peaks.source else "yours",
        )
