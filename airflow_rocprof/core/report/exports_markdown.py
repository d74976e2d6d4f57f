"""A comparison as a comment on a pull request."""

from collections.abc import Iterable, Iterator

from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict, Verdict
from airflow_rocprof.core.report import text
from airflow_rocprof.core.report.exports import answer, cell, evidence, listed, remarks
from airflow_rocprof.core.report.names import short_subjects
from airflow_rocprof.core.util.printable import printable_line

# With these the whole stays below the 65,536 characters that GitHub allows a comment.
_ROWS_PER_VERDICT = 20
_NOTES = 10
_LONGEST_CELL = 250
_LONGEST_NAME = 150
_LONGEST_NOTE = 600


def as_markdown(comparison: Comparison) -> str:
    blocks = [f"### {'Passed' if comparison.passed else 'Failed'}: {answer(comparison)}"]
    if alert := comparison.alert():
        blocks.insert(0, f"> **Warning:** {_literal(alert, _LONGEST_NOTE)}")
    if paired := comparison.paired:
        blocks.append(f"A is {_literal(str(paired.a))}, and B is {_literal(str(paired.b))}.")
    blocks.append(comparison.headline())
    for verdict, entries in listed(comparison).items():
        if amount := len(entries):
            table = "\n".join(_table(comparison, verdict, entries))
            if verdict in ("regressed", "missing"):
                blocks.append(table)
            else:
                title = "with other calls" if verdict == "unchanged" else verdict
                blocks.append(f"<details><summary>{amount:,} {title}</summary>\n\n{table}\n\n</details>")
    notes = comparison.other_notes()[:_NOTES]
    blocks.append("\n".join(f"- {_literal(note, _LONGEST_NOTE)}" for note in notes))
    return "\n\n".join(filter(None, blocks))


def _table(comparison: Comparison, verdict: Verdict, entries: list[ShapeVerdict]) -> Iterator[str]:
    paired_columns = ("95% interval", "Rounds", "A", "B")
    columns = paired_columns if comparison.paired else ("Noise", "Nights", "Baseline", "Now")
    yield _row((f"{verdict.capitalize()} {comparison.noun}", "Change", *columns, "Remarks"))
    yield _row(("---", *["---:"] * 5, "---"))
    shown = entries[:_ROWS_PER_VERDICT]
    subjects = short_subjects((entry.shape for entry in shown), _LONGEST_NAME)
    for entry in shown:
        figures = (cell(entry.change, "+.1%"), *evidence(comparison, entry))
        times = map(text.nanoseconds, (entry.baseline_ns, entry.ns))
        words = "; ".join(filter(None, (entry.since(), *remarks(entry))))
        yield _row((_literal(subjects[entry.shape]), *figures, *times, _literal(words)))
    if hidden := len(entries[_ROWS_PER_VERDICT:]):
        yield f"\n... and {hidden:,} more {verdict}."


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(each.replace("|", "\\|") for each in cells) + " |"


def _literal(words: str, longest: int = _LONGEST_CELL) -> str:
    """A code span, in which users' text can be no link, no mention and no HTML."""
    # A backslash could undo the escape of a table's bar.
    plain = printable_line(words).replace("`", "'").replace("\\", "/")
    return plain and f"`{plain[:longest]}{'...' if plain[longest:] else ''}`"
