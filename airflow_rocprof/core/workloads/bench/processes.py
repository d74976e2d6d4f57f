"""Run calls in as few processes as can be, so that a call that crashes or hangs costs only itself."""

import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from airflow_rocprof.core.benchmarks.yaml_io import dump_flow_line
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import ONE_CALL, UNBATCHED
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import Exit, how_it_ended
from airflow_rocprof.core.process.tools import SHELL_SPECIALS
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.util.logins import withhold
from airflow_rocprof.core.workloads.base import Supervise, WorkloadOutput
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.output import NoTiming, complaint, printed_key, read_results
from airflow_rocprof.core.workloads.bench.program import Program, as_record

# A call hangs when it is silent for this long, beyond so many times what it should take.
_PATIENCE_SECONDS = 600
_SLOWNESS = 20
_LEAST_PATIENCE_SECONDS = 10
_SHARE_OF_TIMEOUT = 0.25

# Words of the programs after which another try, on any device, would end the same way.
_REFUSAL = re.compile(
    r"(unrecogni[sz]ed|unknown) (option|argument)|option \S+ is not defined"
    r"|invalid (value|choice|combination|types)"
    r"|no (tensile )?solution found|status_(invalid_(value|size)|not_implemented|not_supported)",
    re.I,
)
_CHATTER = ("rocBLAS info:", "Function name:")
_ROCBLAS_SUCCESS = ":- Output"
_MOST_HANGS_IN_A_ROW = 5
_LEARNED = "learned.json"


class Stage(NamedTuple):
    """One pass over the calls."""

    name: str
    profiled: bool = False
    checked: bool = False
    """Whether it runs with the program's ``check_variables``."""
    timed: bool = True
    """Whether its rows tell how long a call takes. Otherwise any row will do."""


_PROBE = Stage("probe", timed=False)
_CHECK = Stage("check", checked=True, timed=False)
_VERIFY = Stage("verify", timed=False)


class Learned(msgspec.Struct):
    """What a build's turn has found out, and its later turns need not find out again."""

    yaml_works: bool | None = None
    alone: set[Shape] = set()
    """Calls that got no result in a batch."""
    call_seconds: list[tuple[Shape, float]] = []
    """Of the calls that have passed the check and the pilot."""

    @classmethod
    def read(cls, job: Job) -> Self:
        if job.rounds_dir and (file := job.rounds_dir / _LEARNED).exists():
            return msgspec.json.decode(file.read_bytes(), type=cls)
        return cls()

    def write(self, job: Job) -> None:
        if job.rounds_dir:
            with staged(job.rounds_dir / _LEARNED) as draft:
                draft.write_bytes(msgspec.json.encode(self))


@dataclass
class Process:
    """One start of the program. The fields after ``secrets`` are filled in when it has ended."""

    stage: Stage
    calls: Sequence[BenchCall]
    output: Path
    secrets: Sequence[str]
    ending: Exit | None = None
    seconds: float = 0.0
    results: Mapping[Shape, Measurement | NoTiming] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """The lines of its standard error."""

    def lines(self) -> list[str]:
        """Its output so far, without a last line that was cut short."""
        with suppress(FileNotFoundError):
            return self.read(self.output).split("\n")[:-1]
        return []

    def read(self, file: Path) -> str:
        """The program's words go into results, so they must hold no login."""
        return withhold(file.read_text(errors="replace"), self.secrets)

    @property
    def hung(self) -> bool:
        return bool(self.ending and self.ending.silent)

    @property
    def failure(self) -> Exit | None:
        return self.ending if self.ending and self.ending.status != 0 else None

    @property
    def idle_seconds(self) -> float | None:
        """What it took beyond its calls. None if its timings cannot tell."""
        times = {shape: r.ns / 1e9 for shape, r in self.results.items() if isinstance(r, Measurement)}
        if not self.stage.timed or len(times) < len(self.calls):
            return None
        busy = sum(call.call_count * times[call.shape] for call in self.calls)
        # A few timed calls may be slower than the warm-up calls before them.
        return self.seconds - busy if busy < self.seconds else None

    @property
    def words(self) -> str:
        """The program's own words for its failure."""
        last = [line for line in self.errors if line.strip() and not line.startswith(_CHATTER)][-1:]
        return (complaint(self.errors, self.lines()) or "".join(last).strip()[-300:]).rstrip(".!")

    def __str__(self) -> str:
        if self.hung:
            how = f"hung, and was stopped after {self.seconds:.0f} s"
        else:
            how = how_it_ended(self.ending.status) if self.ending and self.ending.status else "gave no result"
        return f"{how}: {self.words}." if self.words else f"{how}."


class Starter:
    """Starts the program, and remembers each process."""

    def __init__(self, program: Program, job: Job, env: Mapping[str, str]) -> None:
        self.program, self.job, self._env = program, job, dict(env)
        self._path = job.tools.find(program.name) or program.name
        self.processes: list[Process] = []
        self.call_seconds: dict[Shape, float] = {}
        """The latest time of each shape's call."""

    def run(
        self, calls: Sequence[BenchCall], stage: Stage, supervise: Supervise, *, batched: bool
    ) -> Process:
        number, errors = len(self.processes) + 1, self.job.work_dir / "errors.txt"
        output = self.job.out_dir / f"{number:03}_{stage.name}.txt"
        if batched:
            arguments = self._write_batch(calls, output.with_suffix(".yaml"))
        else:
            arguments = self.program.arguments(calls[0].options)
        command = Command(
            [self._path, *arguments],
            self._env | (self.program.check_variables if stage.checked else {}),
            speaker=self.program.name,
            output=str(output),
            errors=str(errors),
            patience=max(map(self._patience, calls)),
        )
        profiled = stage.profiled and bool(self.job.profiler)
        command = (self.job.part(number) if profiled else self.job).wrap(command, profiled=profiled)
        self.processes.append(process := Process(stage, list(calls), output, command.secrets))
        since = time.monotonic()
        process.ending = supervise(command)
        process.seconds = time.monotonic() - since
        process.results = read_results(process.lines(), calls, self.program)
        process.errors = process.read(errors).splitlines()
        for shape, result in process.results.items() if stage.timed else ():
            if isinstance(result, Measurement):
                self.call_seconds[shape] = result.ns / 1e9
        return process

    def results_so_far(self, process: Process) -> Mapping[Shape, Measurement | NoTiming]:
        return process.results or read_results(process.lines(), process.calls, self.program)

    def _write_batch(self, calls: Sequence[BenchCall], path: Path) -> list[str]:
        records = (as_record(call.options, self.program) for call in calls)
        path.write_text("".join(f"- {dump_flow_line(record)}" for record in records if record))
        any_stride = any("any_stride" in call.options for call in calls)
        return ["--yaml", str(path), *(["--any_stride"] if any_stride else [])]

    def _patience(self, call: BenchCall) -> float:
        limit = self.job.silence_timeout or math.inf
        if "v" in call.options or call.searches:
            return limit  # Nothing tells how long the CPU's product takes, or how many solutions there are.
        expected = call.call_count * (self.call_seconds.get(call.shape) or model_seconds(call.shape))
        share = max(_LEAST_PATIENCE_SECONDS, _SHARE_OF_TIMEOUT * (self.job.timeout or math.inf))
        return min(limit, min(_PATIENCE_SECONDS, share) + _SLOWNESS * expected)


class Batches:
    """A call that fails gets its cause in ``output``, and is left out of later passes."""

    def __init__(self, starter: Starter, output: WorkloadOutput, supervise: Supervise) -> None:
        self._starter, self._output, self._supervise = starter, output, supervise
        self._program = starter.program
        learned = Learned.read(starter.job)
        starter.call_seconds |= learned.call_seconds
        self._yaml_works, self._alone = learned.yaml_works, learned.alone
        self._hangs = 0
        if found := re.search(SHELL_SPECIALS, str(starter.job.out_dir)):
            self._stop_batching(f"The program would hand the {found[0]!r} in the scratch path to a shell.")

    def remember(self) -> None:
        times = [pair for pair in self._starter.call_seconds.items() if not self._has_failed(pair[0])]
        Learned(self._yaml_works, self._alone, times).write(self._starter.job)

    def run(self, calls: Iterable[BenchCall], stage: Stage) -> list[Process]:
        """Get a result, or a cause, for each call. Returns the processes that it took."""
        waiting, first = self._groups(calls), len(self._starter.processes)
        while waiting:
            group = waiting.pop(0)
            if self._hangs >= _MOST_HANGS_IN_A_ROW:
                for call in group:
                    self._fail(call, f"was not tried, after {self._hangs} calls in a row had hung.")
            elif len(group) == 1 or self._yaml_works is False:
                self._run_alone(group[0], stage)
                waiting[:0] = [[call] for call in group[1:]]
            else:
                waiting[:0] = filter(None, self._run_batch(group, stage))
        return self._starter.processes[first:]

    def check_statuses(self, single_calls: Sequence[BenchCall]) -> None:
        """rocblas-bench prints a time for a call that failed, so the library must say that each succeeded.

        Its lines name no call, so where some are lacking the batch is halved. Where it is silent, as it
        always is for int8, ``-v`` makes the program heed the status, at the price of a product on the CPU.
        """
        doubtful = [call for call in single_calls if call.shape.data_type == "i8"]
        waiting = [[call for call in single_calls if call.shape.data_type != "i8"]]
        while waiting:
            for process in self.run(waiting.pop(), _CHECK):
                timed = [call for call in process.calls if call.shape in process.results]
                successes = sum(_ROCBLAS_SUCCESS in line for line in process.errors)
                if successes == len(timed):
                    continue
                if successes and len(timed) > 1:
                    waiting += _halves(timed)
                else:
                    doubtful += timed
        self.run((call.changed({"v": True}) for call in {c.shape: c for c in doubtful}.values()), _VERIFY)

    def record(self, calls: Iterable[BenchCall], stage: Stage) -> None:
        """Run calls that are known to work, for the profiler's sake alone."""
        for group in self._groups(calls) if self._hangs < _MOST_HANGS_IN_A_ROW else []:
            process = self._starter.run(group, stage, self._supervise, batched=len(group) > 1)
            if process.failure:
                self._output.ending = process.failure
                self._output.failure = f"The timings are kept, but the trace {process}"
                return

    def _groups(self, calls: Iterable[BenchCall]) -> list[list[BenchCall]]:
        """Calls that print the same go to different processes, so that each row has only one to match."""
        batches, singles = defaultdict(list), []
        seen: Counter[object] = Counter()
        for call in calls:
            if self._has_failed(call.shape):
                continue
            # A search prints a row for each solution, so in a batch one that crashed would look finished.
            alone = self._yaml_works is False or call.shape in self._alone or call.searches
            if alone or not as_record(call.options, self._program):
                singles.append([call])
            else:
                batches[seen[key := printed_key(call, self._program)]].append(call)
                seen[key] += 1
        return [*batches.values(), *singles]

    def _run_batch(self, group: Sequence[BenchCall], stage: Stage) -> list[list[BenchCall]]:
        """Returns the groups that are left to run."""
        process = self._starter.run(group, stage, self._supervise, batched=True)
        settled = {call.shape for call in group if self._settle(call, stage, process)}
        if not settled:
            return self._after_nothing(group, stage, process)
        self._yaml_works, self._hangs = True, 0
        # The process may have crashed on the call after the last that printed. Later calls never started.
        reached = 2 + max(place for place, call in enumerate(group) if call.shape in process.results)
        if len(settled) == len(group) and stage.profiled:
            self._blame(process)
        doubtful = [call for call in group[:reached] if call.shape not in settled]
        self._alone.update(call.shape for call in doubtful)
        return [*([call] for call in doubtful), list(group[reached:])]

    def _after_nothing(
        self, group: Sequence[BenchCall], stage: Stage, process: Process
    ) -> list[list[BenchCall]]:
        """After a batch without results, tell whether the first call, ``--yaml`` or another entry failed."""
        first, *rest = group
        if not self._run_alone(first, stage):
            return [rest]
        if self._yaml_works is None:
            probe = self._starter.run(
                [first.changed(ONE_CALL._asdict())], _PROBE, self._supervise, batched=True
            )
            self._yaml_works = first.shape in probe.results
            if not self._yaml_works:
                self._stop_batching(f"With --yaml, {self._program.name} {probe}")
        return _halves(rest)

    def _run_alone(self, call: BenchCall, stage: Stage) -> bool:
        """Whether it gave a timing."""
        process = self._starter.run([call], stage, self._supervise, batched=False)
        result = process.results.get(call.shape)
        self._hangs = self._hangs + 1 if process.hung else 0
        if process.failure or not result:
            refused = not process.hung and bool(_REFUSAL.search(process.words))
            if not refused:
                self._blame(process)
            self._fail(call, str(process), refused=refused)
        elif isinstance(result, NoTiming) and stage.timed:
            self._fail(call, result.reason)
        return not self._has_failed(call.shape)

    def _settle(self, call: BenchCall, stage: Stage, process: Process) -> bool:
        """Whether a batch has given a call its final result. A wrong product is not tried again."""
        result = process.results.get(call.shape)
        if not isinstance(result, NoTiming) or not stage.timed:
            return result is not None
        if result.is_wrong:
            self._fail(call, result.reason)
        return result.is_wrong

    def _fail(self, call: BenchCall, reason: str, *, refused: bool = False) -> None:
        (self._output.refused if refused else self._output.reasons)[call.shape] = (
            f"{self._program.name} {reason}"
        )

    def _has_failed(self, shape: Shape) -> bool:
        return shape in self._output.reasons or shape in self._output.refused

    def _blame(self, process: Process) -> None:
        """The first failure that stands is the turn's."""
        if process.failure and self._output.ending == Exit(0):
            self._output.ending = process.failure

    def _stop_batching(self, reason: str) -> None:
        self._yaml_works = False
        self._output.overrides[UNBATCHED] = f"Not used, so each call had a process of its own. {reason}"


def _halves(calls: list[BenchCall]) -> list[list[BenchCall]]:
    return [calls[: len(calls) // 2], calls[len(calls) // 2 :]]
