"""``measurements.csv``: one row per timing."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path

import msgspec

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.shapes import Shape

MEASUREMENTS_FILE = "measurements.csv"
_REQUIRED = ("data_type", "transpose_a", "transpose_b", "m", "n", "batch", "k", "ns")
_COLUMNS = (*_REQUIRED, "problem_key", "kernel", "call_count", "device_model", "method", "shard")


class Measurement(msgspec.Struct, frozen=True, gc=False):
    shape: Shape
    ns: float
    kernel: str = ""
    call_count: int | None = None
    device_model: str = ""
    method: str = ""
    shard: str = ""


def is_valid_time(ns: float) -> bool:
    return math.isfinite(ns) and ns > 0


def write_measurements(measurements: Iterable[Measurement], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for row in measurements:
            writer.writerow(msgspec.structs.asdict(row) | msgspec.structs.asdict(row.shape))


def read_measurements(path: Path) -> list[Measurement]:
    """The rows of a CSV, without those whose time is no measurement."""
    measurements = []
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        for row in reader:
            cells = {name: value for name, value in row.items() if value}
            try:
                measurements.append(msgspec.convert(cells | {"shape": cells}, Measurement, strict=False))
            except msgspec.ValidationError as error:
                raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    return [row for row in measurements if is_valid_time(row.ns)]
