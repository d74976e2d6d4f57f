"""A comparison as text for a terminal or a program. Nightly ones and A/Bs alike."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from airflow_rocprof.core.model.pairing import interval_text
from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict, Verdict
from airflow_rocprof.core.report.text import count_of
from airflow_rocprof.core.util.printable import printable_line

_LISTED: tuple[Verdict, ...] = ("regressed", "missing", "improved", "noisy")
_LISTED_FOR_CALLS: tuple[Verdict, ...] = ("new", "vanished", "unchanged")
_NOT_COLUMNS = ("shape", "history", "recheck", "first_ns", "second_ns", "reference")
_PAIRED_COLUMNS = ("low", "high", "rounds", "needs")
_KERNEL_COLUMNS = ("total_ns", "baseline_total_ns", "baseline_call_count")
_NIGHTLY_ROW = "{:<10} {:>8} {:>7} {:>7} {:>13} {:>13} {:>9}  {}"
_PAIRED_ROW = "{:<10} {:>8} {:>20} {:>6} {:>13} {:>13}  {}"


def as_json(comparison: Comparison) -> str:
    """A list of all shapes, one to a line."""
    hidden = _NOT_COLUMNS if comparison.paired else _NOT_COLUMNS + _PAIRED_COLUMNS
    hidden_too = () if comparison.of == "kernels" else _KERNEL_COLUMNS
    rows = (json.dumps(_columns(entry, hidden + hidden_too)) for entry in comparison.verdicts)
    return "\n".join(("[", ",\n".join(rows), "]"))


def _columns(entry: ShapeVerdict, hidden: tuple[str, ...]) -> Any:
    others = {name: value for name, value in asdict(entry).items() if name not in hidden}
    return msgspec.to_builtins(entry.shape.columns() | others)


def as_table(comparison: Comparison) -> str:
    """The shapes that moved, between the alert and the headline."""
    paired = comparison.paired
    builds = printable_line(f"A: {paired.a}. B: {paired.b}.") if paired else ""
    lines = (comparison.alert(), builds, *_table_rows(comparison), comparison.headline())
    return "\n".join(filter(None, lines))


def _table_rows(comparison: Comparison) -> Iterator[str]:
    entries = [entry for group in listed(comparison).values() for entry in group]
    if entries and comparison.paired:
        yield _PAIRED_ROW.format(
            "verdict", "change", "95% interval", "rounds", "A ns", "B ns", comparison.noun
        )
    elif entries:
        yield _NIGHTLY_ROW.format(
            "verdict", "change", "noise", "nights", "baseline ns", "ns", "slow for", comparison.noun
        )
    for entry in entries:
        yield (_PAIRED_ROW if comparison.paired else _NIGHTLY_ROW).format(
            entry.verdict,
            cell(entry.change, "+.1%"),
            *evidence(comparison, entry),
            cell(entry.baseline_ns, ",.0f"),
            cell(entry.ns, ",.0f"),
            *([] if comparison.paired else [_slow_for(entry)]),
            printable_line("; ".join((str(entry.shape), *remarks(entry)))),
        )


def listed(comparison: Comparison) -> dict[Verdict, list[ShapeVerdict]]:
    """What is worth a line. New regressions come first, so that a standing one does not hide them."""
    moved = {each: sorted(comparison.ranked(each), key=lambda entry: entry.standing) for each in _LISTED}
    return moved | {each: comparison.other_calls(each) for each in _LISTED_FOR_CALLS}


def _slow_for(entry: ShapeVerdict) -> str:
    return count_of(entry.slow_nights, "night") if entry.slow_nights else "-"


def evidence(comparison: Comparison, entry: ShapeVerdict) -> tuple[str, str]:
    """The interval and the rounds of an A/B, or the noise and the nights of a history."""
    if comparison.paired:
        return interval_text(entry.low, entry.high) or "-", str(entry.rounds)
    return cell(entry.noise, ".1%"), f"{entry.nights}{' weak' if entry.weak else ''}"


def remarks(entry: ShapeVerdict) -> list[str]:
    return list(filter(None, (*entry.explanation(), *entry.totals(), entry.needs and f"needs {entry.needs}")))


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def answer(comparison: Comparison) -> str:
    """The outcome in a few words."""
    counts, total = comparison.counts(), len(comparison.verdicts)
    of_all = f"of {count_of(total, comparison.noun)}"
    if counts["regressed"] and comparison.paired:
        return f"B is slower on {counts['regressed']:,} {of_all}"
    if counts["regressed"]:
        return f"{counts['regressed']:,} {of_all} regressed"
    if comparison.failure and not counts["missing"]:
        return "Not everything was measured"
    if counts["missing"]:
        return f"{counts['missing']:,} {of_all} {'is' if counts['missing'] == 1 else 'are'} missing"
    if comparison.paired and comparison.paired.warning():
        return "A and B are the same build"
    if comparison.uncompared or counts["new"] == total:
        return "Not everything could be compared"
    if slowed := sum(entry.is_machine_slower for entry in comparison.verdicts):
        return f"No shape regressed, but the machine is slower on {slowed:,} {of_all}"
    if comparison.paired and counts["noisy"]:
        return f"No slowdown found, but {counts['noisy']:,} {of_all} undecided"
    return f"B is slower on no {comparison.noun}" if comparison.paired else f"No {comparison.noun} regressed"
