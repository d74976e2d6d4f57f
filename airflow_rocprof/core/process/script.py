"""Hides a command behind one plain path, for tools that would take its arguments apart.

The executable runs this file as a script, which reads the arguments from JSON and becomes the command.
Behind a launcher it may have no more than Python 3.8.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path


def copy_into(folder: Path, file: Path) -> Path:
    """A copy for use behind a launcher, which shares the scratch folder and perhaps no other."""
    copy = folder / ".launcher" / file.name
    copy.parent.mkdir(exist_ok=True)
    return Path(shutil.copyfile(file, copy))


def write_script(
    path: Path, argv: list[str], stdin: int = 0, stdout: Path | None = None, python: str = sys.executable
) -> Path:
    """Write an executable that runs ``argv`` and its own arguments.

    :param stdin: The descriptor from which it reads.
    :param stdout: A file to which it appends its standard output.
    :param python: An interpreter that starts where the executable is run: ``Tools.python``.
    """
    if stdout:
        stdout.touch()
    command = path.with_suffix(".json")
    command.write_text(json.dumps({"argv": argv, "stdin": stdin, "stdout": str(stdout or "")}))
    # Not a Python shebang, which cannot hold a path with a space. The shell sees only our own paths.
    start = shlex.join([python, "-IS", str(copy_into(path.parent, Path(__file__))), str(command)])
    path.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
    path.chmod(0o755)
    return path


if __name__ == "__main__":
    wanted = json.loads(Path(sys.argv[1]).read_text())
    words = [*wanted["argv"], *sys.argv[2:]]
    if wanted["stdin"]:
        os.dup2(wanted["stdin"], 0)
    if wanted["stdout"]:
        os.dup2(os.open(wanted["stdout"], os.O_WRONLY | os.O_APPEND), 1)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would hand that on.
    try:
        os.execvp(words[0], words)
    except OSError as error:
        sys.exit(f"Cannot run {words[0]}: {error.strerror}.")
