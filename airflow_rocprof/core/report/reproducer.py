"""``repro.sh``: times the shapes that got slower with AMD's bench programs alone, under both builds."""

import re
import shlex
from collections.abc import Iterator

from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.verdicts import BenchRun, SubjectVerdict, duration_text
from airflow_rocprof.core.util.logins import WITHHELD
from airflow_rocprof.core.util.terminal import printable_line

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_HEAD = """\
#!/bin/sh
# Times each shape that got slower twice: with the settings of the build before, and of the build after.
# Compare the column `us`. Choose an idle GPU with ROCR_VISIBLE_DEVICES. On another machine, or if one
# build has replaced the other, correct the paths in the two functions.
status=0"""


def reproducer(comparison: AnyComparison) -> str:
    """Empty unless a bench program timed a slowdown."""
    timed = [
        (entry, {"before": entry.baseline_run or entry.run, "after": entry.run})
        for entry in comparison.losers()
        if entry.run
    ]
    if not timed or not (builds := comparison.builds()):
        return ""
    _, first_runs = timed[0]
    blocks = [
        _function(side, run, build) for (side, run), build in zip(first_runs.items(), builds, strict=True)
    ]
    blocks += [_calls(entry, runs) for entry, runs in timed]
    return "\n\n".join([_HEAD, *("\n".join(lines) for lines in blocks), 'exit "$status"\n'])


def _function(side: str, run: BenchRun, build: BuildRecord) -> Iterator[str]:
    yield _comment(f"The build {side}: {build}")
    for name, value in {**build.versions, **build.libraries}.items():
        yield _comment(f"  {name}: {value}")
    variables = {**(build.inherited or {}), **build.env, **build.search_paths}
    settings = []
    for name, value in variables.items():
        if WITHHELD in value or not _VARIABLE.fullmatch(name):
            yield _comment(f"  {name} was set too. Its value is not published, so set it yourself.")
        elif name != "PATH":
            settings.append(f"{name}={value.replace('{out}', '.')}")
    program = [build.programs.get(run.argv[0], run.argv[0])]
    if "=" in program[0]:  # env would take it for a variable.
        program[:0] = "sh", "-c", 'exec "$0" "$@"'
    lines = [[*build.launcher, "env"], *([each] for each in settings), program]
    yield f"{side}() {{"
    yield f"  echo {shlex.quote(f'--- {side}')}"
    yield "  " + " \\\n    ".join(map(shlex.join, lines)) + ' "$@" || status=1'
    yield "}"


def _calls(entry: SubjectVerdict, runs: dict[str, BenchRun]) -> Iterator[str]:
    times = " -> ".join(duration_text(ns or 0) for ns in (entry.baseline_ns, entry.ns))
    title = printable_line(f"=== {entry.labelled()}: was measured at {times}, {entry.change or 0:+.1%}")
    yield f"printf '%s\\n' {shlex.quote(title)}"
    for side, run in runs.items():
        if run.solution or run.kernel:
            yield _comment(f"solution {run.solution or 'unknown'}, kernel {run.kernel or 'unknown'}")
        yield shlex.join([side, *run.argv[1:]])


def _comment(text: str) -> str:
    return f"# {printable_line(text)}"
