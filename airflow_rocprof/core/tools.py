"""Questions to the tools on this host: their versions, and whether their Python has what they need."""

import json
import re
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.settings import Settings

SHELL_SPECIALS = r"[^\w/.+@=,-]"

_PATIENCE_SECONDS = 120
_LIST_PACKAGES = """
import importlib.metadata as m, json, platform, sys
found = [(d.metadata["Name"] or "", d.version) for d in m.distributions()]
print(json.dumps([sys.executable, platform.python_version(), found[::-1]]))
"""


class Answer(NamedTuple):
    status: int
    """127 when the program could not start or did not finish."""
    text: str

    @property
    def summary(self) -> str:
        return " ".join(self.text.split())[-400:] or f"exit status {self.status}"


def ask(argv: Sequence[str], environment: Mapping[str, str]) -> Answer:
    """Run a quick command that uses no GPU. A good answer is remembered."""
    try:
        return Answer(0, _output_of(tuple(argv), tuple(environment.items())))
    except subprocess.CalledProcessError as error:
        return Answer(error.returncode, error.output)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Answer(127, str(error))


@cache
def _output_of(argv: tuple[str, ...], environment: tuple[tuple[str, str], ...]) -> str:
    return subprocess.check_output(
        argv,
        env=dict(environment),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=_PATIENCE_SECONDS,
    )


def find_version(label: str, text: str) -> Version | None:
    """The first dotted number that directly follows the pattern ``label``."""
    found = re.search(rf"{label}\s*v?(\d+(?:\.\d+)+)", text)
    return Version(found[1]) if found else None


def rocm_release(program: str) -> Version | None:
    """The release of the ROCm installation in whose ``bin/`` a program lies."""
    stamp = Path(program).resolve().parent.parent / ".info" / "version"
    return find_version("^", stamp.read_text(errors="replace")) if stamp.is_file() else None


def scratch_problems(tool: str, special: str, settings: Settings) -> list[Problem]:
    """Whether the scratch folder's path matches ``special``, the characters that the tool would interpret."""
    folder = Path(settings.scratch_dir or tempfile.gettempdir()).resolve()
    if found := re.search(special, str(folder)):
        cause = f"{tool} would misread the {found[0]!r} in the scratch folder's path, {folder}."
        return [Problem(cause, "Set [rocprof] scratch_dir to a path of letters, digits and dashes.")]
    return []


def requirement_problems(
    program: str, requirements: Path, environment: Mapping[str, str], only: Collection[str] | None = None
) -> list[Problem]:
    """What the interpreter of a Python script lacks of a requirements file, or of ``only`` those in it."""
    if not requirements.is_file() or not (interpreter := _python_of(program)):
        return []
    answer = ask([*interpreter, "-c", _LIST_PACKAGES], environment)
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
