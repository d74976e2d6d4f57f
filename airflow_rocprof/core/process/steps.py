"""Runs several commands in turn as one workload, and notes how each ended. A failure does not stop the rest.

The workload's process runs this file as a script. Further arguments go to the end of each command.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Step(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    journal: str
    """The file that gets a line when the command ends."""
    output: str = ""
    """A file that gets a copy of its standard output."""


class StepOutcome(NamedTuple):
    status: int
    started: float
    seconds: float

    def __str__(self) -> str:
        if self.status < 0:
            return f"died of signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


def write_steps(steps: list[Step], path: Path) -> list[str]:
    """The command that runs the steps."""
    path.write_text(json.dumps(steps))
    return [sys.executable, "-IS", __file__, str(path)]


def read_journal(journal: Path) -> list[StepOutcome]:
    """One entry for each time that the step ran to its end."""
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    return [StepOutcome(*json.loads(line)) for line in lines]


def _run(step: Step) -> int:
    stdout = subprocess.PIPE if step.output else None
    try:
        # Inherited descriptors hold the lease.
        process = subprocess.Popen(step.argv, env=os.environ | step.env, stdout=stdout, close_fds=False)
    except OSError as error:
        print(f"Cannot run {step.argv[0]}: {error.strerror}.", file=sys.stderr)
        return 127
    if process.stdout:
        with Path(step.output).open("wb", buffering=0) as copy:
            while chunk := os.read(process.stdout.fileno(), 65536):
                copy.write(chunk)
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        process.stdout.close()
    return process.wait()


def main(plan: str, *more: str) -> int:
    worst = 0
    for step in (Step(*fields) for fields in json.loads(Path(plan).read_text())):
        started = time.time()
        status = _run(step._replace(argv=[*step.argv, *more]))
        with Path(step.journal).open("a") as journal:
            print(json.dumps(StepOutcome(status, started, time.time() - started)), file=journal)
        worst = worst or status
    return worst if worst >= 0 else 128 - worst


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
