"""Verdicts as a table, JSON, Markdown or JUnit XML."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec
from msgspec.structs import asdict

from airflow_rocprof.core.model.comparisons import AbResult, AnyComparison, NightResult
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import (
    AbVerdict,
    NightVerdict,
    SubjectVerdict,
    Verdict,
    duration_text,
    interval_text,
    is_standing,
)
from airflow_rocprof.core.report import text
from airflow_rocprof.core.report.text import short_subjects
from airflow_rocprof.core.util.terminal import Figure, count_of, printable_line, shortened, table_lines

_LISTED: tuple[Verdict, ...] = ("regressed", "missing", "improved", "noisy")
_LISTED_FOR_CALLS: tuple[Verdict, ...] = ("new", "vanished", "unchanged")
_NOT_IN_JSON = (
    "subject",
    "history",
    "recheck",
    "first_ns",
    "second_ns",
    "reference",
    "drift",
    "run",
    "baseline_run",
)
_KERNEL_COLUMNS = ("total_ns", "baseline_total_ns", "baseline_call_count")

# With these the whole stays below the 65,536 characters that GitHub allows a comment.
_ROWS_PER_VERDICT = 20
_NOTES = 10
_LONGEST_CELL = 250
_LONGEST_NAME = 150
_LONGEST_NOTE = 600
_LONGEST_COMMAND = 900

_JUNIT_TAGS = {
    "regressed": "skipped",  # Unless it fails.
    "missing": "error",
    "noisy": "skipped",
    "new": "skipped",
    "vanished": "skipped",
}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class _Layout(NamedTuple):
    """How one question's verdicts are shown."""

    command: str
    builds: tuple[str, ...]
    """A and B, if it compares two."""
    evidence: Mapping[str, Callable[[Any], str]]
    """The columns that say what a verdict rests on."""
    times: tuple[str, str]
    """What the baseline's time and the judged time are called."""


_NIGHT_EVIDENCE: dict[str, Callable[[NightVerdict], str]] = {
    "noise": lambda entry: _figure(entry.noise, ".1%"),
    "nights": lambda entry: f"{entry.nights}{' weak' if entry.weak else ''}",
}
_AB_EVIDENCE: dict[str, Callable[[AbVerdict], str]] = {
    "95% interval": lambda entry: interval_text(entry.low, entry.high) or "-",
    "rounds": lambda entry: str(entry.rounds),
}


def _layout(comparison: AnyComparison) -> _Layout:
    if isinstance(comparison, AbResult):
        return _Layout("ab", (str(comparison.paired.a), str(comparison.paired.b)), _AB_EVIDENCE, ("A", "B"))
    return _Layout("compare", (), _NIGHT_EVIDENCE, ("baseline", "now"))


def as_json(comparison: AnyComparison) -> str:
    """A list of all subjects, one to a line."""
    of_kernels = comparison.of == "kernels"
    hidden = _NOT_IN_JSON + (() if of_kernels else _KERNEL_COLUMNS)
    rows = (
        entry.subject.columns()
        | {name: value for name, value in asdict(entry).items() if name not in hidden}
        | {"lost_ns": entry.lost_ns}
        | ({} if of_kernels else {"command": str(entry.run or "")})  # A kernel has its own `command`.
        for entry in comparison.verdicts
    )
    return "\n".join(("[", ",\n".join(json.dumps(msgspec.to_builtins(row)) for row in rows), "]"))


def as_table(comparison: AnyComparison) -> str:
    """The subjects that moved, between the alert and the headline."""
    layout = _layout(comparison)
    entries = [entry for group in _listed(comparison).values() for entry in group]
    columns: dict[str, list[str]] = {
        "change": [_figure(entry.change, "+.1%") for entry in entries],
        **{name: list(map(cell, entries)) for name, cell in layout.evidence.items()},
        f"{layout.times[0]} ns": [_figure(entry.baseline_ns, ",.0f") for entry in entries],
        f"{layout.times[1]} ns": [_figure(entry.ns, ",.0f") for entry in entries],
        "loses": [duration_text(entry.lost_ns) if entry.lost_ns > 0 else "-" for entry in entries],
    }
    if isinstance(comparison, NightResult):
        columns["slow for"] = [
            count_of(each.slow_nights, "night") if each.slow_nights else "-" for each in entries
        ]
    subjects = short_subjects((entry.subject for entry in entries), _LONGEST_NAME)
    rows = []
    for entry, *figures in zip(entries, *columns.values(), strict=True):
        remarks = (shortened(each, _LONGEST_CELL) for each in _remarks(entry))
        words = printable_line("; ".join([entry.labelled(subjects[entry.subject]), *remarks]))
        rows.append(("minor" if entry.minor else entry.verdict, *map(Figure, figures), words))
    table = table_lines(["verdict", *columns, comparison.noun], rows) if entries else ()
    builds = printable_line("A: {}. B: {}.".format(*layout.builds)) if layout.builds else ""
    return "\n".join(filter(None, (comparison.alert(), builds, *table, comparison.headline())))


def _listed(comparison: AnyComparison) -> dict[Verdict, list[Any]]:
    """What is worth a line. New regressions come first, so that a standing one does not hide them."""
    moved = {each: sorted(comparison.ranked(each), key=is_standing) for each in _LISTED}
    listed = moved | {each: comparison.other_calls(each) for each in _LISTED_FOR_CALLS}
    # Where only the whole is slower, what it loses is spread over subjects that count as unchanged.
    losers = [entry for entry in comparison.losers() if entry.verdict == "unchanged"][:_ROWS_PER_VERDICT]
    listed["unchanged"] = losers + [each for each in listed["unchanged"] if each not in losers]
    return {verdict: entries for verdict, entries in listed.items() if entries}


def _remarks(entry: SubjectVerdict) -> list[str]:
    needs = [f"needs {entry.needs}"] if isinstance(entry, AbVerdict) and entry.needs else []
    return [*entry.explanation(), *entry.totals(), *needs]


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def as_markdown(comparison: AnyComparison) -> str:
    blocks = [f"### {comparison.outcome.capitalize()}: {comparison.title()}"]
    if alert := comparison.alert():
        blocks.insert(0, f"> **Warning:** {_literal(alert, _LONGEST_NOTE)}")
    if builds := _layout(comparison).builds:
        blocks.append("A is {}, and B is {}.".format(*map(_literal, builds)))
    if undecided := comparison.undecided_text():
        blocks.append(_literal(undecided, _LONGEST_NOTE))
    blocks.append(comparison.headline())
    for verdict, entries in _listed(comparison).items():
        table = "\n".join(_markdown_table(comparison, verdict, entries))
        if verdict in ("regressed", "missing"):
            blocks.append(table)
        else:
            why = "with other calls" if all(entry.has_other_calls for entry in entries) else "that lose most"
            blocks.append(_folded(f"{len(entries):,} {why if verdict == 'unchanged' else verdict}", table))
    if entries := comparison.reproducible()[:_ROWS_PER_VERDICT]:
        # An indented block has no end that a user's text could forge.
        lines = [shortened(line, _LONGEST_COMMAND) for each in entries for line in _command_lines(each)]
        blocks.append(_folded("Their command lines", "\n".join(f"    {line}" for line in lines)))
    notes = comparison.other_notes()[:_NOTES]
    blocks.append("\n".join(f"- {_literal(note, _LONGEST_NOTE)}" for note in notes))
    return "\n\n".join(filter(None, blocks))


def _folded(summary: str, block: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{block}\n\n</details>"


def _command_lines(entry: SubjectVerdict) -> tuple[str, str]:
    return f"# {shortened(printable_line(entry.labelled()), _LONGEST_NAME)}", str(entry.run)


def _markdown_table(
    comparison: AnyComparison, verdict: Verdict, entries: list[SubjectVerdict]
) -> Iterator[str]:
    layout = _layout(comparison)
    columns = (f"{verdict} {comparison.noun}", "change", *layout.evidence, *layout.times, "remarks")
    yield _markdown_row(name.capitalize() for name in columns)
    yield _markdown_row(("---", *["---:"] * 5, "---"))
    shown = entries[:_ROWS_PER_VERDICT]
    subjects = short_subjects((entry.subject for entry in shown), _LONGEST_NAME)
    for entry in shown:
        figures = (_figure(entry.change, "+.1%"), *(cell(entry) for cell in layout.evidence.values()))
        times = map(text.nanoseconds, (entry.baseline_ns, entry.ns))
        words = "; ".join(filter(None, (entry.since(), *_remarks(entry), entry.loss())))
        yield _markdown_row(
            (_literal(entry.labelled(subjects[entry.subject])), *figures, *times, _literal(words))
        )
    if hidden := len(entries[_ROWS_PER_VERDICT:]):
        yield f"\n... and {hidden:,} more {verdict}."


def _markdown_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(each.replace("|", "\\|") for each in cells) + " |"


def _literal(words: str, longest: int = _LONGEST_CELL) -> str:
    """A code span, in which users' text can be no link, no mention and no HTML."""
    # A backslash could undo the escape of a table's bar.
    plain = printable_line(words).replace("`", "'").replace("\\", "/")
    return plain and f"`{plain[:longest]}{'...' if plain[longest:] else ''}`"


def as_junit(comparison: AnyComparison) -> str:
    name = f"airflow-rocprof {_layout(comparison).command}"
    root = Element("testsuites", name=name)
    suite = SubElement(root, "testsuite", name=name)
    SubElement(SubElement(suite, "properties"), "property", name="outcome", value=comparison.outcome)

    def add_case(classname: str, case_name: str, tag: str | None, message: str) -> None:
        case = SubElement(suite, "testcase", classname=classname, name=case_name)
        if tag:
            SubElement(case, tag, message=message)
        else:
            SubElement(case, "system-out").text = message

    if alert := comparison.alert():
        fails = comparison.failure or comparison.fails_strictly
        add_case(name, "comparable", "failure" if fails else "skipped", alert)
    if undecided := comparison.undecided_text():
        add_case(name, "decided", "error", undecided)
    slower = "skipped" if comparison.disturbed else "failure"
    for whole in comparison.wholes():
        add_case(name, whole.name, slower if whole.verdict == "regressed" else None, str(whole))
    for entry in comparison.verdicts:
        setup, shape = printable_line(str(series_of(entry).setup)), printable_line(str(entry.subject))
        slower = "skipped" if entry.disturbed else "failure"
        result = slower if entry.fails else _JUNIT_TAGS.get(entry.verdict)
        add_case(setup, shape, result, f"{entry.verdict}: {entry}")
    SubElement(suite, "system-out").text = comparison.message()
    for total, tag in _TOTALS.items():
        root.attrib[total] = suite.attrib[total] = str(len(list(suite.iter(tag))))
    indent(root)
    # ASCII with character references is the same file whatever the terminal's encoding.
    return str(tostring(root, encoding="us-ascii"), "ascii")
