"""One call of ``sbatch``: its folder on the shared filesystem, and what became of each of its jobs.

The folder has the name of the jobs, and is made first. So they can be found, and cancelled, even if the
answer of ``sbatch`` was lost.
"""

import logging
import os
import pickle
import re
import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import RESULT_FILE, read_result
from airflow_rocprof.core.process.environment import tool_environment
from airflow_rocprof.core.process.run import log_tail
from airflow_rocprof.core.slurm import client
from airflow_rocprof.core.slurm.client import JobStatus
from airflow_rocprof.core.slurm.job import JobFiles, Order, Receipt
from airflow_rocprof.core.slurm.options import Setbacks, SlurmOptions
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.util.documents import read_document, write_document
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.terminal import printable

log = logging.getLogger(__name__)

SLURM_FOLDER = ".slurm"
"""Holds the submissions, in the folder of the shard results."""

_SCRIPT = Path(__file__).with_name("job.sh")
_MOST_INTERRUPTIONS = 10
_FILESYSTEM_SECONDS = 60
"""How long NFS may take to show a file that another host has made."""

_CAUSES = {
    "TIMEOUT": "reached its time limit",
    "DEADLINE": "could not end before its deadline",
    "OUT_OF_MEMORY": "ran out of memory. Ask for more with the Slurm option mem",
    "CANCELLED": "was cancelled",
    "PREEMPTED": "was preempted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
}
# What slurmstepd writes into the job's log, which outlasts Slurm's memory of the job.
_OUT_OF_MEMORY = re.compile(r"error: .*(exceeded (job |virtual )?memory limit|oom[-_]kill)", re.IGNORECASE)
_LAST_WORDS = {
    "DUE TO TIME LIMIT ***": "TIMEOUT",
    "DUE TO PREEMPTION ***": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
}
_ERRORS = {"input": InputError, "node": SetupError, "chance": RocprofError}


class Ending(NamedTuple):
    error: RocprofError | None
    """Its kind says whether another try is worth it."""
    setbacks: Setbacks
    is_interruption: bool = False
    """The cluster took the job away, so running it again does not count as a try."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Submission:
    folder: Path

    @classmethod
    def prepare(cls, tasks: Sequence[ShardTask], settings: Settings) -> Self:
        folder = Path(tasks[0].out).parent / SLURM_FOLDER / f"rocprof-{secrets.token_hex(6)}"
        if "\\" in str(folder):
            raise InputError(f"Slurm cannot write its logs in {folder}, because of the backslash.")
        folder.mkdir(0o700, parents=True)  # A request's variables may hold a login.
        for place, task in enumerate(tasks):
            JobFiles(folder, place).order.write_bytes(pickle.dumps(Order(task, settings, Path.cwd())))
        return cls(folder)

    @property
    def name(self) -> str:
        return self.folder.name

    def submit(
        self, tasks: Sequence[ShardTask], options: SlurmOptions, setbacks: Setbacks, settings: Settings
    ) -> str:
        """Returns the id of the job, or of the array. ``InputError`` means that Slurm has refused it."""
        ours = ["--parsable", f"--job-name={self.name}", f"--chdir={self.folder}", "--open-mode=append"]
        ours.append(f"--output={str(self.folder).replace('%', '%%')}/{'%a' if len(tasks) > 1 else 0}.log")
        if len(tasks) > 1:
            ours.append(f"--array=0-{len(tasks) - 1}")
        # Slurm stores a job's environment, so it gets no more of ours than a workload would.
        environment = tool_environment(settings, {n: v for n, v in os.environ.items() if n == "PYTHONPATH"})
        try:
            script = [str(_SCRIPT), sys.executable, str(self.folder)]
            return client.sbatch([*options.arguments(tasks, setbacks), *ours, *script], environment)
        except (InputError, SetupError):
            self.withdraw()
            raise

    @property
    def has_started(self) -> bool:
        return any(self.folder.glob("*.log"))

    @property
    def is_withdrawn(self) -> bool:
        return not any(self.folder.glob("*.pickle"))

    def withdraw(self) -> None:
        for order in self.folder.glob("*.pickle"):
            order.unlink(missing_ok=True)

    def cancel(self) -> None:
        self.withdraw()
        try:
            client.scancel(self.name, self.folder.stat().st_uid)
        except (RocprofError, OSError) as error:
            log.warning("The jobs named %s will stop by themselves. %s", self.name, error)

    def receipt(self, place: int, job: JobStatus | None) -> Receipt | None:
        file = JobFiles(self.folder, place).receipt
        deadline = time.monotonic() + (_FILESYSTEM_SECONDS if job and job.state == "COMPLETED" else 0)
        # Listing a folder makes NFS look at it afresh.
        while file not in self.folder.glob("*.json"):
            if time.monotonic() >= deadline:
                return None
            time.sleep(1)
        return read_document(Receipt, file)

    def ending(
        self, place: int, task: ShardTask, job: JobStatus | None, options: SlurmOptions, setbacks: Setbacks
    ) -> Ending:
        """How a job ended. ``job`` is None if Slurm has forgotten it. A failed result gets Slurm's cause."""
        files, receipt = JobFiles(self.folder, place), self.receipt(place, job)
        with suppress(OSError):  # Makes NFS show the result that the job has just written.
            list(Path(task.out).parent.iterdir())
        if receipt and not receipt.error:
            return Ending(None, setbacks, warnings=receipt.warnings)
        node = receipt.node if receipt else job.node if job else ""
        who = f"Slurm job {job.id if job else self.name}{f' on {node}' if node else ''}"
        tail = printable(log_tail(files.log)) if files.log.is_file() else None
        state, shard = _state(job, receipt, tail or ""), receipt.shard if receipt else ""

        if state not in _CAUSES:
            error = _failure(who, job, receipt, tail, self.folder)
            if isinstance(error, SetupError) and node:
                setbacks = replace(setbacks, bad_nodes=(*setbacks.bad_nodes, node))
            return Ending(error, setbacks)
        # By default there is no retry: the same limits would end the next job too, and whoever cancels a
        # job does not want it back.
        kind: type[RocprofError] = InputError
        if state in client.INTERRUPTED:
            kind, setbacks = RocprofError, replace(setbacks, interruptions=setbacks.interruptions + 1)
        elif state == "TIMEOUT":
            longer = replace(setbacks, timeouts=setbacks.timeouts + 1)
            if options.own_time_limit([task], longer) != options.own_time_limit([task], setbacks):
                kind, setbacks = RocprofError, longer
        cause = f"{who} {_CAUSES[state]}."
        if shard and (result := read_result(Path(task.out))):
            write_document(replace(result, error=f"{cause} {result.error}"), Path(task.out, RESULT_FILE))
        is_interruption = state in client.INTERRUPTED and setbacks.interruptions <= _MOST_INTERRUPTIONS
        return Ending(
            kind(f"{cause} {receipt.error}" if receipt else cause, shard=shard), setbacks, is_interruption
        )


def _state(job: JobStatus | None, receipt: Receipt | None, tail: str) -> str:
    if _OUT_OF_MEMORY.search(tail):  # Without cgroups, Slurm calls such a job cancelled or failed.
        return "OUT_OF_MEMORY"
    if receipt and receipt.stopped_as:
        return receipt.stopped_as
    if job:
        return job.state
    last_line = tail.rpartition("***")[0].rpartition("\n")[2] + "***"
    return next((state for words, state in _LAST_WORDS.items() if words in last_line), "")


def _failure(
    who: str, job: JobStatus | None, receipt: Receipt | None, tail: str | None, folder: Path
) -> RocprofError:
    """The error of a job that Slurm did not stop. ``tail`` is the end of its log, if it has one."""
    if receipt:
        return _ERRORS[receipt.blame](f"{who}: {receipt.error}", shard=receipt.shard)
    if tail is None:
        what = "failed" if job else "was cancelled or failed"
        return SetupError(
            f"{who} {what} before it could write in {folder}. The nodes must share that filesystem with us."
        )
    if sys.executable in tail:
        return SetupError(
            f"{who} could not start. The nodes must share the filesystem that holds this Python:\n{tail}"
        )
    return RocprofError(f"{who} ended without a result." + f" The end of its log:\n{tail}" * bool(tail))
