"""``measurements.csv``: one row per timing. We write it, and users bring their own."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from pathlib import Path

import msgspec

from airflow_rocprof.core import spreadsheet
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.shapes import Shape

MEASUREMENTS_FILE = "measurements.csv"
_REQUIRED = ("data_type", "transpose_a", "transpose_b", "m", "n", "batch", "k", "ns")
_COLUMNS = (*_REQUIRED, "problem_key", "kernel", "call_count", "device_model", "method", "shard")
_LABELS = tuple(name for name in _COLUMNS if name != "ns")

_HEADER_WITHIN_LINES = 20
_TRANSPOSE_WORDS = {"n": "0", "false": "0", "t": "1", "true": "1"}
_BLANKS = ("", "-", "na", "n/a", "#n/a", "null", "none")
_GROUPED_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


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
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for row in measurements:
            cells = itemgetter(*_COLUMNS)(msgspec.structs.asdict(row) | msgspec.structs.asdict(row.shape))
            writer.writerow(map(spreadsheet.escape, cells))


def read_measurements(path: Path) -> list[Measurement]:
    """The rows of a CSV, or of the one in a package or a shard result, without those that have no time."""
    if path.is_dir():
        path /= MEASUREMENTS_FILE
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [row for row in _read_rows(file, path) if is_valid_time(row.ns)]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error


def _read_rows(lines: Iterator[str], path: Path) -> Iterator[Measurement]:
    header_line, delimiter, names = _find_header(lines, path)
    parser = _RowParser(names, delimiter)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if (row := parser.parse(cells)) is not None:
                yield row
    except UnicodeDecodeError:
        raise
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {header_line + reader.line_num}: {error}.") from error


def _find_header(lines: Iterator[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its names. A title may stand above it."""
    fewest_lacking = list(_REQUIRED)
    for number, line in zip(range(1, _HEADER_WITHIN_LINES + 1), lines, strict=False):
        for delimiter in ",;\t|":
            names = [_column_name(cell) for cell in line.split(delimiter)]
            if lacking := [name for name in _REQUIRED if name not in names]:
                fewest_lacking = min(fewest_lacking, lacking, key=len)
            elif twice := [name for name in _COLUMNS if names.count(name) > 1]:
                raise InputError(f"{path} has the column {twice[0]} twice.")
            else:
                return number, delimiter, names
    raise InputError(f"{path} is no CSV of measurements: its header lacks {', '.join(fewest_lacking)}.")


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


class _RowParser:
    """Turns the cells under one header into measurements. Raises ValueError for a bad cell."""

    def __init__(self, names: Sequence[str], delimiter: str) -> None:
        self._width = len(names)
        self._least_width = 1 + max(names.index(name) for name in _REQUIRED)
        self._decimal_comma = delimiter == ";"
        self._ns_place = names.index("ns")
        # An absent column points at the empty cell that ``parse`` appends.
        self._label_cells = itemgetter(*(names.index(name) if name in names else -1 for name in _LABELS))
        self._last: tuple[tuple[str, ...], Measurement] | None = None

    def parse(self, cells: list[str]) -> Measurement | None:
        """None for a row without a time, a comment, a total, or the header again where files were joined."""
        if not "".join(cells).strip() or cells[0].startswith("#") or cells[0].lower() == "total":
            return None
        if len(cells) < self._least_width or "".join(cells[self._width :]).strip():
            raise ValueError(f"the row has {len(cells)} cells, and the header {self._width}")
        cells += [""] * max(1, self._width + 1 - len(cells))
        labels, ns = self._label_cells(cells), cells[self._ns_place].strip()
        if ns.lower() in _BLANKS or ns.lower() == "ns":
            return None
        # A repeat differs from the row before it in its time alone.
        if self._last is None or self._last[0] != labels:
            self._last = labels, self._without_time(dict(zip(_LABELS, labels, strict=True)))
        return msgspec.structs.replace(self._last[1], ns=self._number("ns", ns))

    def _without_time(self, cells: Mapping[str, str]) -> Measurement:
        if not (data_type := _text(cells["data_type"]).lower()):
            raise ValueError("data_type is empty")
        transpose_a, transpose_b = (self._flag(name, cells[name]) for name in ("transpose_a", "transpose_b"))
        m, n, batch, k = (self._whole(name, cells[name]) for name in ("m", "n", "batch", "k"))
        calls = cells["call_count"].strip()
        return Measurement(
            shape=Shape(data_type, transpose_a, transpose_b, m, n, batch, k, _text(cells["problem_key"])),
            ns=math.nan,
            kernel=_text(cells["kernel"]),
            call_count=None if calls.lower() in _BLANKS else self._whole("call_count", calls),
            device_model=_text(cells["device_model"]),
            method=_text(cells["method"]),
            shard=_text(cells["shard"]),
        )

    def _flag(self, column: str, cell: str) -> int:
        value = self._number(column, _TRANSPOSE_WORDS.get(cell.strip().lower(), cell))
        if value not in (0, 1):
            raise ValueError(f"{column} must be 0 or 1, not {cell!r}")
        return int(value)

    def _whole(self, column: str, cell: str) -> int:
        value = self._number(column, cell)
        if value < 0 or not value.is_integer():
            raise ValueError(f"{column} must be a whole number from 0 up, not {cell!r}")
        return int(value)

    def _number(self, column: str, cell: str) -> float:
        if cell.isdecimal():
            return float(cell)
        unclear = _GROUPED_OR_DECIMAL.fullmatch(cell.strip())
        if unclear and (unclear[1] == "," or self._decimal_comma):
            raise ValueError(
                f"{column} is {cell!r}, which can be read in two ways. "
                "Save the file with commas between cells, decimal points and no thousands separators"
            )
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise ValueError(f"{column} must be a plain number, not {cell!r}") from None


@lru_cache(maxsize=4096)
def _text(cell: str) -> str:
    """Cached, so that the many rows with one kernel name share one string."""
    return cell[1:] if spreadsheet.is_escaped(cell) else cell.replace("\xa0", " ").strip()
