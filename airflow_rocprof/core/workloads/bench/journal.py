"""What the process that runs the calls is told, and what it notes. The notes outlast its death."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.program import Program

_JOURNAL = "journal.jsonl"
_RUNNING = "running.txt"
_LEARNED = "learned.json"


class Site(msgspec.Struct, frozen=True, kw_only=True):
    """Where and how the program is started."""

    program: Program
    bare: Command
    checked: Command
    """With the variables that make the library say what it otherwise keeps to itself."""
    profiled: Command | None
    """None if nothing records."""
    work_dir: str
    out_dir: str
    profile_dir: str
    """Where the profiler writes. It is renamed after each process, since a profiler may empty it."""
    timeout: float | None
    silence_timeout: float | None

    @classmethod
    def of(cls, program: Program, job: Job, env: Mapping[str, str] | None = None) -> "Site":
        argv = [job.tools.find(program.name) or program.name]
        command = Command(argv, dict(env or {}), output=str(job.out_dir / _RUNNING))
        part = job.part(0)
        part.profile_dir.rmdir()
        return cls(
            program=program,
            bare=job.wrap(command, profiled=False),
            profiled=part.wrap(command) if job.profiler else None,
            checked=job.wrap(replace(command, env=command.env | program.check_variables), profiled=False),
            work_dir=str(job.work_dir),
            out_dir=str(job.out_dir),
            profile_dir=str(part.profile_dir),
            timeout=job.timeout,
            silence_timeout=job.silence_timeout,
        )

    @property
    def running_output(self) -> Path:
        """The output of the process that runs now. It gets its own name when that ends."""
        return Path(self.out_dir, _RUNNING)


class Started(msgspec.Struct, tag=True):
    """A process of the program."""

    stage: str
    calls: list[BenchCall]
    argv: list[str]
    output: str

    def lines(self) -> list[str]:
        """Its output, without a last line that was cut short."""
        for path in (Path(self.output), Path(self.output).with_name(_RUNNING)):
            with suppress(FileNotFoundError):
                return path.read_text(errors="replace").split("\n")[:-1]
        return []


class Ended(msgspec.Struct, tag=True):
    """A process that gave timings."""

    idle_seconds: float
    """What it took beyond its calls."""


class Failed(msgspec.Struct, tag=True):
    shape: Shape
    reason: str
    refused: bool = False
    """Whether another try, on any device, would end the same way."""


class Unbatched(msgspec.Struct, tag=True):
    """From here on each call had a process of its own."""

    reason: str


class Untraced(msgspec.Struct, tag=True):
    """The trace failed, after the timings were taken."""

    reason: str


class Untuned(msgspec.Struct, tag=True):
    """The library did not use the build's tuning file."""

    words: str


Entry = Started | Ended | Failed | Unbatched | Untraced | Untuned


class Learned(msgspec.Struct, kw_only=True):
    """What a build's turn has found out, and its later turns need not find out again."""

    yaml_works: bool | None = None
    alone: set[Shape] = set()
    """Calls that got no result in a batch."""
    call_seconds: list[tuple[Shape, float]] = []
    """Of the calls that have passed the check and the pilot."""

    @classmethod
    def read(cls, folder: str) -> "Learned":
        if folder and (file := Path(folder, _LEARNED)).exists():
            return msgspec.json.decode(file.read_bytes(), type=cls)
        return cls()

    def write(self, folder: str) -> None:
        if folder:
            with staged(Path(folder, _LEARNED)) as draft:
                draft.write_bytes(msgspec.json.encode(self))


def note(work_dir: str, entry: Entry) -> None:
    with Path(work_dir, _JOURNAL).open("ab") as journal:
        journal.write(msgspec.json.encode(entry) + b"\n")


def read_notes(work_dir: Path) -> Iterator[Entry]:
    decoder = msgspec.json.Decoder(Entry)
    with suppress(FileNotFoundError, msgspec.DecodeError), (work_dir / _JOURNAL).open("rb") as journal:
        yield from map(decoder.decode, journal)
