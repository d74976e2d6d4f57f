"""Read the calls that hipBLASLt and rocBLAS log. The log may be a program's whole standard error."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import log_lines
from airflow_rocprof.core.benchmarks.calls import (
    ROCBLAS_GEMM,
    UnknownNameError,
    is_silent_on_atomics,
    shape_of_call,
)
from airflow_rocprof.core.benchmarks.gemm_list import (
    CALL_COUNT,
    LABEL,
    Call,
    CallTally,
    GemmList,
    NoGemmsError,
)
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.problem_key import format_key, parse_key
from airflow_rocprof.core.model.subjects import Shape, whole_number
from airflow_rocprof.core.util.csv_table import RowError
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

_SAID_BY_ONE_KIND = (
    *("atomics_allowed", "bias_source", "lde", "stride_e", "splitk", "wgm"),
    *("activation_arg1", "activation_arg2"),
)
_OTHER_MODE = {"atomics_allowed": "atomics_not_allowed", "atomics_not_allowed": "atomics_allowed"}
_SOLUTION_NAMES = ("solution_Name", "kernel_name")

_COMMAND = re.compile(r"(hipblaslt|rocblas)-bench(?:\.exe)?\s+(?=-)")
_CONTINUED_RECORD = re.compile(r"\s+[\w\"'}]")
_UNIQ_COUNT = re.compile(r"\s*(\d{1,9})\s+\S*")  # A longer number is a timestamp.
_MOST_CAUSES = 20
_NO_GEMM = {"help", "h", "version", "yaml", "data"}


def each_call_once(kinds: Sequence[list[Call]], source: Source) -> list[Call]:
    """A library may log a call as a command line, a record, and a record with its solution.

    For each GEMM the kind with the most calls counts, since a process that dies writes no records. Among
    equals it is the kind that tells the most, and then the first.
    """
    if len(kinds := [calls for calls in kinds if calls]) < 2:
        return kinds[0] if kinds else []
    by_gemm: dict[Shape, dict[int, list[Call]]] = defaultdict(lambda: defaultdict(list))
    for kind, calls in enumerate(kinds):
        for call in calls:
            by_gemm[_in_all_kinds(call)][kind].append(call)
    if any(len(by_kind) > 1 for by_kind in by_gemm.values()):
        source.note("Calls that the log has in several forms are counted once.")
    return [call for by_kind in by_gemm.values() for call in max(by_kind.values(), key=_weight)]


def _weight(calls: list[Call]) -> tuple[int, int]:
    return sum(call.call_count for call in calls), max(len(parse_key(c.shape.problem_key)) for c in calls)


def with_atomics(commands: list[Call], records: list[Call]) -> list[Call]:
    """Give rocBLAS's command lines the mode that they leave unsaid, if the rest of the log tells it."""
    silent = {_in_all_kinds(call) for call in commands if is_silent_on_atomics(call.fields)}
    # A release writes only the switch that is not its default.
    modes = {mode for call in commands for switch, mode in _OTHER_MODE.items() if call.fields.get(switch)}
    modes = modes or {str(r.fields.get("atomics_mode")) for r in records if _in_all_kinds(r) in silent}
    if len(modes) != 1 or (mode := modes.pop()) not in _OTHER_MODE:
        return commands
    told = (
        c.fields | {"atomics_mode": mode} if is_silent_on_atomics(c.fields) else c.fields for c in commands
    )
    return [
        replace(call, shape=shape_of_call("rocblas", fields), fields=fields)
        for call, fields in zip(commands, told, strict=True)
    ]


def _in_all_kinds(call: Call) -> Shape:
    """What all kinds say alike. rocBLAS's records tell only whether alpha and beta are 0, 1, -1 or other."""
    settings = parse_key(call.shape.problem_key)
    for name in ("alpha", "beta"):
        is_other = settings.get(name, "0") not in ("0", "1", "-1")
        if "rocblas_function" in call.fields and (settings.pop(f"{name}i", "") or is_other):
            settings[name] = "other"
    shared = {name: value for name, value in settings.items() if name not in _SAID_BY_ONE_KIND}
    return replace(call.shape, problem_key=format_key(shared))


class _Gemm(NamedTuple):
    library: str
    call: Call
    identity: str


def is_log_line(line: str) -> bool:
    return bool(_COMMAND.search(line) or log_lines.FUNCTION.search(line))


def read_log(source: Source) -> GemmList:
    log = _Log(source)
    unknown: dict[str, int] = {}
    for number, line, has_end in _statements(source):
        try:
            log.add(number, line, has_end=has_end)
        except UnknownNameError as error:
            unknown.setdefault(str(error), number)
        except RowError as error:
            raise source.error(error, number) from None
    path, first_lines = location_of(source.path), log.first_lines
    for cause, number in list(unknown.items())[:_MOST_CAUSES]:
        if not first_lines:
            raise source.error(cause, number)
        source.note(f"Line {number}, and any like it, cannot be measured: {cause}")
    if not first_lines and log.damaged_lines:
        raise InputError(
            f"{path}, line {log.damaged_lines[0]}: the command is cut short, or has other text in it, and no "
            "other line is a GEMM. Mend the line, and end it with a newline."
        )
    if not first_lines:
        raise NoGemmsError(f"{path}: no line is a GEMM, so there are no sizes to measure.")
    if len(first_lines) > 1:
        raise InputError(
            f"{path} has calls of hipBLASLt (line {first_lines['hipblaslt']}) and of rocBLAS "
            f"(line {first_lines['rocblas']}), which different tools measure. Put each in a file of its own."
        )
    source.note_names(
        "These lines are cut short or have other text in them, and were passed over", log.damaged_lines
    )
    commands, records = log.commands.calls, log.records.calls
    if "rocblas" in first_lines:
        commands = with_atomics(commands, records)
    calls = each_call_once([commands, log.extended_records.calls, records], source)
    if any(is_silent_on_atomics(call.fields) for call in calls):
        source.note(
            "Where the log does not tell whether a call allows atomics, the installed rocBLAS's default "
            "holds: allowed before ROCm 7, and forbidden since."
        )
    return GemmList(next(iter(first_lines)), calls, source.skipped_lines, source.notes())


class _Log:
    """The calls of the lines so far."""

    def __init__(self, source: Source) -> None:
        self.commands, self.records, self.extended_records = CallTally(), CallTally(), CallTally()
        self.first_lines: dict[str, int] = {}
        self.damaged_lines: list[int] = []
        self._source, self._damage = source, log_lines.DamageCheck()
        # A log repeats a few calls millions of times. What precedes them, such as a timestamp, is cut off.
        self._parse_command = functools.lru_cache(maxsize=4096)(self._command_gemms)
        self._parse_record = functools.lru_cache(maxsize=4096)(
            lambda text: _gemms(log_lines.record_fields(text))
        )

    def add(self, number: int, line: str, *, has_end: bool) -> None:
        gemms: list[_Gemm] | None
        tally, repeats = self.records, 1
        if "-bench" in line and (command := _COMMAND.search(line)):
            tally, gemms = self.commands, self._parse_command(line[command.start() :], has_end)
            if counted := _UNIQ_COUNT.fullmatch(line, 0, command.start()):
                repeats = int(counted[1])
        elif (function := line.find("function")) >= 0:
            gemms = self._parse_record(line[max(0, line.rfind("{", 0, function)) :])
            tally = self.extended_records if _SOLUTION_NAMES[0] in line else self.records
        else:
            gemms = []
        if gemms is None:
            self.damaged_lines.append(number)
        self._source.skipped_lines += not gemms
        for library, call, identity in gemms or ():
            self.first_lines.setdefault(library, number)
            tally.add(Call(call.shape, call.fields, call.call_count * repeats, call.label), identity)

    def _command_gemms(self, command: str, has_end: bool) -> list[_Gemm] | None:
        """None for a damaged command."""
        _, library, arguments, *others = _COMMAND.split(command)
        if others:
            raise RowError("two commands ran into each other. Give each process a log file of its own.")
        options, strays = log_lines.split_options(arguments)
        given = dict(options)
        if given.keys() & _NO_GEMM and given.keys().isdisjoint("MNK"):
            return []
        if library == "rocblas" and not ROCBLAS_GEMM.fullmatch(given.get("function", "")):
            return []
        if self._damage.is_damaged(options, strays, has_end=has_end):
            return None
        if lacking := [name for name in "MNK" if name not in given]:
            self._source.note(f"Where a command gives no size, it is the program's {log_lines.DEFAULT_SIZE}.")
            options += [(name, str(log_lines.DEFAULT_SIZE)) for name in lacking]
        if given.keys().isdisjoint(("precision", "a_type")):
            self._source.note("Where a command gives no type, it is the program's default.")
        to_fields = log_lines.hipblaslt_fields if library == "hipblaslt" else log_lines.rocblas_fields
        return _gemms(map(to_fields, log_lines.member_fields(options)))


def _gemms(records: Iterable[dict[str, Any]]) -> list[_Gemm]:
    """Those of the records that are GEMMs."""
    gemms = []
    for fields in records:
        function = str(fields.get("rocblas_function") or fields.get("function"))
        if function == "matmul" or ROCBLAS_GEMM.fullmatch(function):
            library = "hipblaslt" if function == "matmul" else "rocblas"
            count = whole_number(fields, CALL_COUNT, 1)
            for name in (CALL_COUNT, *_SOLUTION_NAMES):  # So that all records of a shard are of one kind.
                fields.pop(name, None)
            label = unquote(str(fields.pop(LABEL, None) or ""))
            call = Call(shape_of_call(library, fields), fields, count, label)
            gemms.append(_Gemm(library, call, call.identity))
    return gemms


def _statements(source: Source) -> Iterator[tuple[int, str, bool]]:
    """Each line, joined with those that continue it: its number, its text, and whether a newline ends it."""
    start, pieces, has_end = 0, list[str](), True
    for raw in source.lines():
        if (line := raw.rstrip()) in ("---", "..."):
            continue
        if pieces and pieces[-1].endswith("\\"):
            pieces[-1] = pieces[-1].removesuffix("\\")
        elif pieces and _is_open_record(pieces) and _CONTINUED_RECORD.match(line):
            # Block style has a field on each line. Flow style brings its own commas.
            pieces[-1] += "" if "{" in pieces[0] else ","
        else:
            if pieces:
                yield start, " ".join(pieces), True
            start, pieces = source.line, []
        pieces.append(line)
        has_end = raw.endswith("\n")
    if pieces:
        yield start, " ".join(pieces), has_end


def _is_open_record(pieces: list[str]) -> bool:
    return pieces[0].lstrip().startswith("- ") and ":" in pieces[0] and "}" not in pieces[-1]
