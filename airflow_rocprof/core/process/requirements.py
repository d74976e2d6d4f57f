"""Whether the interpreter of one of AMD's Python tools has the packages that the tool needs.

Import this where it is used: the parser of requirements is slow to load.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem

_LIST_PACKAGES = """
import importlib.metadata as m, json, platform, sys
found = [(d.metadata["Name"] or "", d.version) for d in m.distributions()]
print(json.dumps([sys.executable, platform.python_version(), found[::-1]]))
"""


class Interpreter(NamedTuple):
    path: str
    release: str
    packages: dict[str, str]
    """Their versions, by canonical name."""


def interpreter_of(program: str, tools: Tools) -> Interpreter | Problem | None:
    """None unless the program is a Python script."""
    if not (words := _python_of(program, tools)):
        return None
    answer = tools.ask([*words, "-c", _LIST_PACKAGES])
    if answer.status:
        cause = f"The interpreter of {program}, {' '.join(words)}, failed: {answer.summary}"
        return Problem(cause, "Install Python 3.8 or later, apart from Airflow's, and put it on PATH.")
    # A launcher may have a last word of its own.
    path, release, found = json.loads(
        next(line for line in answer.text.splitlines() if line.startswith('["'))
    )
    return Interpreter(path, release, {canonicalize_name(name): version for name, version in found})


def requirement_problems(
    program: str, requirements: Path, tools: Tools, only: Collection[str] | None = None
) -> list[Problem]:
    """What the interpreter of a Python script lacks of a requirements file, or of ``only`` those in it."""
    if not (listed := tools.read_text(requirements)) or not (found := interpreter_of(program, tools)):
        return []
    if isinstance(found, Problem):
        return [found]
    python, release, installed = found
    markers = {"python_full_version": release, "python_version": release.rpartition(".")[0]}
    unmet = []
    for wanted in _read_requirements(listed):
        name = canonicalize_name(wanted.name)
        applies = (only is None or name in only) and (not wanted.marker or wanted.marker.evaluate(markers))
        if applies and not _satisfies(installed.get(name), wanted):
            unmet.append(f"{wanted.name}{wanted.specifier} (has {installed.get(name, 'none')})")
    cause = f"{Path(program).name} runs under {python}, which lacks {', '.join(unmet)}."
    return [Problem(cause, f"Run: {python} -m pip install -r {requirements}")] if unmet else []


def _python_of(program: str, tools: Tools) -> list[str]:
    first_line = tools.look(lookups.read_text, program, 256).partition("\n")[0]
    return first_line[2:].split() if first_line.startswith("#!") and "python" in first_line else []


def _read_requirements(text: str) -> list[Requirement]:
    requirements = []
    for line in text.splitlines():
        with suppress(InvalidRequirement):  # Blank lines, and pip's own options.
            requirements.append(Requirement(line.partition("#")[0].strip()))
    return requirements


def _satisfies(version: str | None, wanted: Requirement) -> bool:
    try:
        return version is not None and wanted.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not wanted.specifier
