"""Print the rows of a command as they come."""

import argparse
import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec

from airflow_rocprof.core.util import spreadsheet

Rows = Iterable[Sequence[Any]]

_ROWS_THAT_SET_WIDTHS = 1000


class Figure(str):
    """A number that is already formatted. A table sets it to the right, like any other."""


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a database, folder, glob, .rpdb package or index file"
    )


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=_PRINTERS, default="table", help="default: table")


def print_rows(columns: Sequence[str], rows: Rows, form: str) -> None:
    _PRINTERS[form](columns, ([_plain(cell) for cell in row] for row in rows))


def print_note(note: str) -> None:
    """Say something about the rows, after them and apart from them."""
    sys.stdout.flush()
    print(_shown(note), file=sys.stderr)


def _plain(cell: Any) -> Any:
    return cell.hex() if isinstance(cell, bytes) else cell


def _print_table(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    head = list(islice(rows, _ROWS_THAT_SET_WIDTHS))
    places = range(len(columns))
    widths = [max(len(_shown(row[place])) for row in (columns, *head)) for place in places]
    numeric = [any(isinstance(row[place], int | float | Figure) for row in head) for place in places]
    for row in chain([columns], head, rows):
        cells = zip(map(_shown, row), widths, numeric, strict=True)
        print(
            "  ".join(
                text.rjust(width) if right else text.ljust(width) for text, width, right in cells
            ).rstrip()
        )


def _shown(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    # A kernel's name must not be able to steer the terminal.
    return text if text.isprintable() else repr(text)[1:-1]


def _print_csv(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in chain([columns], rows):
        writer.writerow(map(_csv_cell, row))


def _csv_cell(cell: Any) -> object:
    return msgspec.json.encode(cell).decode() if isinstance(cell, dict) else spreadsheet.escape(cell)


def _print_json(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    keys: list[str] = []
    for name in columns:  # A join may select two columns of one name.
        keys.append(f"{name}:{len(keys) + 1}" if name in keys else name)
    print("[", end="")
    for place, row in enumerate(rows):
        record = msgspec.json.encode(dict(zip(keys, row, strict=True))).decode()
        print(",\n" if place else "\n", record, end="")
    print("\n]")


_PRINTERS = {"table": _print_table, "csv": _print_csv, "json": _print_json}
