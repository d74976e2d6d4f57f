"""Whether the interpreter of one of AMD's Python tools has the packages that the tool needs.

Import this where it is used: the parser of requirements is slow to load.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem

_LIST_PACKAGES = """
import importlib.metadata as m, json, platform, sys
found = [(d.metadata["Name"] or "", d.version) for d in m.distributions()]
print(json.dumps([sys.executable, platform.python_version(), found[::-1]]))
"""


def requirement_problems(
    program: str, requirements: Path, tools: Tools, only: Collection[str] | None = None
) -> list[Problem]:
    """What the interpreter of a Python script lacks of a requirements file, or of ``only`` those in it."""
    if not requirements.is_file() or not (interpreter := _python_of(program)):
        return []
    answer = tools.ask([*interpreter, "-c", _LIST_PACKAGES])
    if answer.status:
        cause = f"The interpreter of {program}, {' '.join(interpreter)}, failed: {answer.summary}"
        return [Problem(cause, "Install Python 3.8 or later, apart from Airflow's, and put it on PATH.")]
    python, release, found = json.loads(answer.text.splitlines()[-1])
    installed = {canonicalize_name(name): version for name, version in found}
    markers = {"python_full_version": release, "python_version": release.rpartition(".")[0]}
    unmet = []
    for wanted in _read_requirements(requirements):
        name = canonicalize_name(wanted.name)
        applies = (only is None or name in only) and (not wanted.marker or wanted.marker.evaluate(markers))
        if applies and not _satisfies(installed.get(name), wanted):
            unmet.append(f"{wanted.name}{wanted.specifier} (has {installed.get(name, 'none')})")
    cause = f"{Path(program).name} runs under {python}, which lacks {', '.join(unmet)}."
    return [Problem(cause, f"Run: {python} -m pip install -r {requirements}")] if unmet else []


def _python_of(program: str) -> list[str]:
    with Path(program).open("rb") as file:
        first_line = file.readline(256).decode(errors="replace")
    return first_line[2:].split() if first_line.startswith("#!") and "python" in first_line else []


def _read_requirements(path: Path) -> list[Requirement]:
    requirements = []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        with suppress(InvalidRequirement):  # Blank lines, and pip's own options.
            requirements.append(Requirement(line.partition("#")[0].strip()))
    return requirements


def _satisfies(version: str | None, wanted: Requirement) -> bool:
    try:
        return version is not None and wanted.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not wanted.specifier
