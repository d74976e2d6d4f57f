"""Questions to the tools on this host: whether they start, and their versions."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.settings import Settings

SHELL_SPECIALS = r"[^\w/.+@=,-]"

_PATIENCE_SECONDS = 120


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
    folder = settings.scratch_root
    if found := re.search(special, str(folder)):
        cause = f"{tool} would misread the {found[0]!r} in the scratch folder's path, {folder}."
        return [Problem(cause, "Set [rocprof] scratch_dir to a path of letters, digits and dashes.")]
    return []
