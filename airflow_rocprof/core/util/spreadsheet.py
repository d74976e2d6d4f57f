"""A spreadsheet runs a CSV's cell that looks like a formula, unless an apostrophe comes first."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def is_escaped(cell: str) -> bool:
    return cell.startswith("'") and bool(_FORMULA.match(cell))
