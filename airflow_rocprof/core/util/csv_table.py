"""A CSV as people save it: with any delimiter, a title, comments, totals, or a repeated header."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{3,}")
_SIZE = rf'[\s"]*(?:\d+(?:\.\d+)?(?:[eE]\+?\d+)?|{_SPREADSHEET_ERROR.pattern})[\s"]*'
BARE_ROW = re.compile(rf"{_SIZE}([,;\t]){_SIZE}\1{_SIZE}(?:\1|$)")
"""Starts with three numbers, or a spreadsheet's errors in their place, so it is no header."""

_HEADER_WITHIN_LINES = 20
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum):?", re.IGNORECASE)
# Spreadsheets and pandas write 4096 as 4096.0. With three zeros, the point may separate thousands.
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,30})(?:[.,]00?)?")
_EXPONENT_FORM = re.compile(r"[0-9](?:\.[0-9]{1,15})?[eE]\+?[0-9]{1,2}")
_GROUPED_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class RowError(Exception):
    """What is wrong with a row, a record or an entry. The reader of the file adds where."""


class Schema(NamedTuple):
    """The columns of one format of CSV."""

    meaning: Callable[[str, Sequence[str]], str | None]
    """Tells which column a name stands for, given the whole header. None for one that is not known."""
    required: Sequence[str]
    kind: str = "GEMMs"
    """What its rows are, for a message."""

    def lacking(self, names: Sequence[str]) -> list[str]:
        present = {self.meaning(name, names) for name in names}
        return [column for column in self.required if column not in present]

    def delimiter(self, line: str) -> str | None:
        """None for a line that is no header of this format."""
        used = (delimiter for delimiter in _DELIMITERS if delimiter in line)
        return next((delimiter for delimiter in used if not self.lacking(line.split(delimiter))), None)

    def is_header(self, line: str) -> bool:
        return self.delimiter(line) is not None

    def names(self, line: str) -> list[str]:
        """Empty for a line that is no header of this format."""
        delimiter = self.delimiter(line)
        return [name.strip(' "\r\n') for name in line.split(delimiter)] if delimiter else []


class Table:
    """Finds the header, and then gives the rows.

    :param bare: Gives the header of a file that has none, from the number of cells in its first row.
    :param lines_before: How many lines of the file precede ``lines``.
    """

    def __init__(
        self,
        lines: Iterator[str],
        path: Path,
        schema: Schema,
        bare: Callable[[int], Sequence[str]] | None = None,
        lines_before: int = 0,
    ) -> None:
        self._path, self._schema = path, schema
        head = self._read_head(lines, bare is not None)
        start = len(head) - 1
        first_row = BARE_ROW.match(head[-1]) if bare else None
        if first_row and start and schema.is_header(head[-2]):  # NumPy's header is a comment.
            start, first_row = start - 1, None
        self._lines_before = lines_before + start
        self.delimiter = first_row[1] if first_row else schema.delimiter(head[start]) or ","
        self.skipped = sum(map(_has_content, head[:start]))
        """How many lines were titles or totals."""
        rest = itertools.chain(head[start:], lines)
        self._reader = csv.reader(rest, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        with self.naming_the_line():
            if bare and first_row:
                cells = head[-1].rstrip(f"{self.delimiter} \r\n").split(self.delimiter)
                self.header = list(bare(len(cells)))
            else:
                self.header = [name.strip().lstrip("# ") for name in next(self._reader)]
            self.columns = self._find_columns()
            """The meaning of each column that has one, by position."""

    def rows(self) -> Iterator[list[str]]:
        """The cells of each row with data. A row may end before the header does."""
        for row in self._reader:
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells == self.header or self._is_comment(cells):
                continue
            if _TOTAL.fullmatch(cells[0]):
                self.skipped += 1
            elif any(cells[len(self.header) :]):
                raise RowError(
                    f"the row has {len(cells)} cells, but only {','.join(self.header)} are named. "
                    "Name every column in the header, and put a cell that holds the delimiter in quotes."
                )
            else:
                yield cells

    @property
    def line(self) -> int:
        """The number of the line that was read last."""
        return self._lines_before + max(1, self._reader.line_num)

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        """Give the errors of the block the file's name, and the line that was read last."""
        try:
            yield
        except (RowError, csv.Error) as error:
            raise InputError(f"{location_of(self._path)}, line {self.line}: {error}") from None

    def number(self, column: str, cell: str) -> float:
        unclear = _GROUPED_OR_DECIMAL.fullmatch(cell)
        if unclear and (unclear[1] == "," or self.delimiter == ";"):
            raise RowError(
                f"{column} is {cell!r}, which can be read in two ways. "
                "Save the file with commas between cells, decimal points and no thousands separators."
            )
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise RowError(f"{column} must be a plain number, not {cell!r}.") from None

    def _read_head(self, lines: Iterator[str], bare: bool) -> list[str]:
        """The lines up to the header, or up to the first row if there is none."""
        head = []
        for line in lines if bare else itertools.islice(lines, _HEADER_WITHIN_LINES):
            head.append(line)
            is_comment = bare and line.startswith("#")
            if (bare and BARE_ROW.match(line)) or (not is_comment and self._schema.is_header(line)):
                return head
        guesses = (line.split(delimiter) for line in head or [""] for delimiter in _DELIMITERS)
        lacking = min((self._schema.lacking(names) for names in guesses), key=len)
        raise InputError(
            f"{location_of(self._path)} is no CSV of {self._schema.kind}: "
            f"its header lacks {', '.join(lacking)}."
        )

    def _find_columns(self) -> dict[int, str]:
        columns: dict[int, str] = {}
        for position, name in enumerate(self.header):
            if not (column := self._schema.meaning(name, self.header)):
                continue
            if column in columns.values():
                raise RowError(f"two columns stand for {column}: the header has the column {column} twice.")
            columns[position] = column
        return columns

    def _is_comment(self, cells: Sequence[str]) -> bool:
        """A spreadsheet's error is no comment, and neither is a label such as ``#1``."""
        if not cells[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return False
        return cells[0].startswith("# ") or 0 in self.columns or len(cells) < len(self.columns)


def cell_value(cell: str) -> int | str:
    """A whole number, however a spreadsheet wrote it, or else the text."""
    if number := _WHOLE_NUMBER.fullmatch(cell):
        return int(number[1])
    return int(float(cell)) if _EXPONENT_FORM.fullmatch(cell) and float(cell).is_integer() else cell


def _has_content(line: str) -> bool:
    return bool(line.strip(f"{_DELIMITERS} \r\n")) and not line.startswith("#")


def any_has_rows(tables: Iterable[Path]) -> bool:
    """Whether one of the CSV files has more than its header."""
    for table in tables:
        with table.open("rb") as file:
            if file.readline() and file.readline().strip():
                return True
    return False


def escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def is_escaped_formula(cell: str) -> bool:
    return cell.startswith("'") and bool(_FORMULA.match(cell))
