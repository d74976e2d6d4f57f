"""Read the calls that hipBLASLt and rocBLAS log, as profile records or as command lines.

Such a log is often a program's whole standard error, and some builds write stray colons into it.
So it is read line by line, and not as YAML.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from airflow_rocprof.core.benchmarks.bench_commands import hipblaslt_fields, rocblas_fields, split_options
from airflow_rocprof.core.benchmarks.call_shapes import ROCBLAS_GEMM, shape_of_call
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, Call, CallTally, GemmList
from airflow_rocprof.core.model.shape_fields import whole_number
from airflow_rocprof.core.util.csv_table import RowError
from airflow_rocprof.core.util.errors import InputError

COMMAND = re.compile(r"\b(hipblaslt|rocblas)-bench(?:\.exe)?\s+(?=-)")
FUNCTION = re.compile(r"""\b(?:rocblas_function["']?\s*:|function["']?\s*:\s*["']?(?:matmul|\w*gemm))""")
_FIELD = re.compile(r"""\b(\w+)["']?\s*:\s*("[^"]*"|'[^']*'|\[[^][]*\]|\([^()]*\)|[^,{}]*)""")
# A grouped GEMM's record has its members' fields, without braces, in place of a value.
_GROUP_MEMBERS = re.compile(r"\bgrouped_gemm:\s+(?=m:)")
_MEMBER_SIZE = re.compile(r"\b[mnk]:")
_MISSING_COMMA = re.compile(r"(?<=\d)(?= stride_e:)")
_CONTINUED_RECORD = re.compile(r"\s+[\w\"'}]")
_UNIQ_COUNT = re.compile(r"\s*(\d{1,18})\s+\S*")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,30}")
_EXPONENT_FORM = re.compile(r"-?[0-9.]+e[-+]?[0-9]+")
_MAX_VALUE_LENGTH = 1000


def read_log(lines: Iterable[str], path: Path) -> GemmList:
    tally, skipped = CallTally(), 0
    first_lines: dict[str, int] = {}
    # A command log repeats a few lines millions of times.
    parse = functools.lru_cache(maxsize=4096)(_parse)
    for number, line in _statements(lines):
        try:
            if not (calls := parse(line)):
                skipped += 1
            for library, call, identity in calls:
                first_lines.setdefault(library, number)
                tally.add(Call(call.shape, call.fields, call.call_count), identity)
        except RowError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not first_lines:
        raise InputError(f"{path}: no line is a GEMM, so there are no sizes to measure.")
    if len(first_lines) > 1:
        raise InputError(
            f"{path} has calls of hipBLASLt (line {first_lines['hipblaslt']}) and of rocBLAS "
            f"(line {first_lines['rocblas']}), which different tools measure. Put each in a file of its own."
        )
    return GemmList(next(iter(first_lines)), tally.calls, skipped)


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line that says something, joined with those that continue it, and its number."""
    start, pieces = 0, list[str]()
    for number, raw in enumerate(lines, 1):
        line = raw.rstrip()
        if not line or line.lstrip().startswith("#") or line in ("---", "..."):
            continue
        if pieces and pieces[-1].endswith("\\"):
            pieces[-1] = pieces[-1].removesuffix("\\")
        elif pieces and _is_open_record(pieces) and _CONTINUED_RECORD.match(line):
            # Block style has a field on each line. Flow style brings its own commas.
            pieces[-1] += "" if "{" in pieces[0] else ","
        else:
            if pieces:
                yield start, " ".join(pieces)
            start, pieces = number, []
        pieces.append(line)
    if pieces:
        yield start, " ".join(pieces)


def _is_open_record(pieces: list[str]) -> bool:
    return pieces[0].lstrip().startswith("- ") and ":" in pieces[0] and "}" not in pieces[-1]


def _parse(line: str) -> list[tuple[str, Call, str]]:
    records = _command_fields(line) if COMMAND.search(line) else _record_fields(line)
    return [gemm for fields in records if (gemm := _gemm(fields))]


def _gemm(fields: dict[str, Any]) -> tuple[str, Call, str] | None:
    """A record's library, its call, and what a repeat of that call has too. None if it is no GEMM."""
    function = str(fields.get("rocblas_function") or fields.get("function"))
    if function != "matmul" and not ROCBLAS_GEMM.fullmatch(function):
        return None
    library = "hipblaslt" if function == "matmul" else "rocblas"
    count = whole_number(fields, CALL_COUNT, 1)
    fields.pop(CALL_COUNT, None)
    shape = shape_of_call(library, fields)
    identity = ",".join(f"{name}:{_comparable(value)}" for name, value in sorted(fields.items()))
    return library, Call(shape, fields, count), identity


def _comparable(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _command_fields(line: str) -> list[dict[str, Any]]:
    before, library, arguments, *others = COMMAND.split(line)
    if others:
        raise RowError("two commands ran into each other. Give each process a log file of its own.")
    options = split_options(arguments)
    if dict(options).keys().isdisjoint("MNK"):
        return []
    if counted := _UNIQ_COUNT.fullmatch(before):
        options.append((CALL_COUNT, counted[1]))
    return list(map(hipblaslt_fields if library == "hipblaslt" else rocblas_fields, _members(options)))


def _record_fields(line: str) -> list[dict[str, Any]]:
    if not (function := FUNCTION.search(line)):
        return []
    if FUNCTION.search(line, function.end()):
        raise RowError("two calls are on one line. Each needs a line of its own, starting with '- '.")
    if (opening := line.rfind("{", 0, function.start())) >= 0:
        line, closing, _ = line[opening + 1 :].partition("}")
        if not closing:
            raise RowError("the call is cut short: its '}' is missing. Remove or complete the line.")
    elif not line.lstrip().startswith("- "):
        return []
    if "{" in line:
        raise RowError("a field of the call is a map. Each must be a plain value.")
    line, is_grouped = _GROUP_MEMBERS.subn("grouped_gemm: true, ", line)
    if is_grouped:
        line = _MISSING_COMMA.sub(",", _MEMBER_SIZE.sub(lambda name: name[0].upper(), line))
    return _members(_FIELD.findall(line))


def _members(texts: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """The fields of each GEMM. A grouped GEMM repeats its sizes and strides, once for each member."""
    fields = {name: _scalar(text.strip()) for name, text in texts}
    if not fields.get("grouped_gemm"):
        return [fields]
    values = defaultdict(list)
    for name, text in texts:
        values[name].append(_scalar(text.strip()))
    return [
        fields | {name: given[member] for name, given in values.items() if member < len(given)}
        for member in range(max(1, *(len(values[name]) for name in "MNK")))
    ]


@functools.lru_cache(maxsize=1024)
def _scalar(text: str) -> Any:
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if len(text) > _MAX_VALUE_LENGTH:
        raise RowError(f"a value is longer than {_MAX_VALUE_LENGTH} characters.")
    try:
        # C++ writes 1e-05, which YAML 1.1 would take for text.
        return float(text) if _EXPONENT_FORM.fullmatch(text) else yaml.load(text, yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError):
        raise RowError(f"{text!r} is not a plain value.") from None
