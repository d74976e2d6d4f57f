"""Run calls in as few processes as can be, so that a call that crashes or hangs costs only itself."""

import math
import os
import re
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from airflow_rocprof.core.benchmarks.yaml_io import dump_flow_line
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import ONE_CALL
from airflow_rocprof.core.process.job import Command
from airflow_rocprof.core.process.run import Limits, StreamName, how_it_ended, run_program
from airflow_rocprof.core.process.tools import SHELL_SPECIALS
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.journal import (
    Ended,
    Failed,
    Learned,
    Site,
    Started,
    Unbatched,
    Untraced,
    note,
)
from airflow_rocprof.core.workloads.bench.output import NoTiming, complaint, printed_key, read_results
from airflow_rocprof.core.workloads.bench.program import as_record

# A call hangs when it is silent for this long, beyond so many times what it should take.
_PATIENCE_SECONDS = 600
_SLOWNESS = 20
_LEAST_PATIENCE_SECONDS = 10
_SHARE_OF_TIMEOUT = 0.25
_GRACE_SECONDS = 5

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


class Ending(NamedTuple):
    calls: Sequence[BenchCall]
    status: int
    hung: bool
    seconds: float
    results: Mapping[Shape, Measurement | NoTiming]
    errors: list[str]
    """The lines of its standard error."""
    complaint: str

    @property
    def words(self) -> str:
        """The program's own words for its failure."""
        last = [line for line in self.errors if line.strip() and not line.startswith(_CHATTER)][-1:]
        return (self.complaint or "".join(last).strip()[-300:]).rstrip(".!")

    def __str__(self) -> str:
        if self.hung:
            how = f"hung, and was stopped after {self.seconds:.0f} s"
        else:
            how = how_it_ended(self.status) if self.status else "gave no result"
        return f"{how}: {self.words}." if self.words else f"{how}."


class Processes:
    def __init__(self, site: Site, learned: Learned) -> None:
        self._site = site
        self.endings: list[Ending] = []
        self.call_seconds = dict(learned.call_seconds)
        """The latest time of each shape's call."""

    def run(self, calls: Sequence[BenchCall], stage: Stage, *, batched: bool) -> Ending:
        site, number = self._site, f"{len(self.endings) + 1:03}"
        output = Path(site.out_dir, f"{number}_{stage.name}.txt")
        command = (stage.profiled and site.profiled) or (site.checked if stage.checked else site.bare)
        if batched:
            arguments = self._write_batch(calls, output.with_suffix(".yaml"))
        else:
            arguments = site.program.arguments(calls[0].options)
        command = replace(command, argv=[*command.argv, *arguments])
        started = Started(stage.name, list(calls), command.argv, str(output))
        site.running_output.write_bytes(b"")
        note(site.work_dir, started)
        profile_dir = Path(site.profile_dir)
        profile_dir.mkdir()
        since = time.monotonic()
        status, said = self._execute(command, patience=max(map(self._patience, calls)))
        seconds = time.monotonic() - since
        site.running_output.rename(output)
        if any(profile_dir.iterdir()):
            profile_dir.rename(profile_dir.with_name(number))
        else:
            profile_dir.rmdir()
        lines = started.lines()
        ending = Ending(
            calls=calls,
            status=-signal.SIGTERM if status is None else status,
            hung=status is None,
            seconds=seconds,
            results=read_results(lines, calls, site.program),
            errors=said,
            complaint=complaint(said, lines),
        )
        self.endings.append(ending)
        if stage.timed:
            self._learn_times(ending)
        return ending

    def _execute(self, command: Command, patience: float) -> tuple[int | None, list[str]]:
        """Its status, which is None if it hung, and the lines of its standard error."""
        site, errors = self._site, list[str]()

        def pass_on(stream: StreamName, data: bytes) -> None:
            ours = sys.stdout if stream == "stdout" else sys.stderr
            ours.buffer.write(data)
            ours.buffer.flush()
            if stream == "stderr":
                errors.extend(data.decode(errors="replace").splitlines())

        with Path(command.output or os.devnull).open("wb", buffering=0) as copy:
            ending = run_program(
                command.argv,
                env=os.environ | command.env,
                write=pass_on,
                copy=copy.write,
                limits=Limits(silence=patience, folders=[Path(site.out_dir), Path(site.profile_dir)]),
                # This sign of life keeps the supervisor from ending the whole shard for one call's silence.
                on_tick=lambda pid: Path(site.work_dir, "watching").touch(),
                grace=_GRACE_SECONDS,
                below_guard=True,
            )
        return ending.status, errors

    def _learn_times(self, ending: Ending) -> None:
        times = {shape: r.ns / 1e9 for shape, r in ending.results.items() if isinstance(r, Measurement)}
        self.call_seconds |= times
        if len(times) == len(ending.calls):
            busy = sum(call.call_count * times[call.shape] for call in ending.calls)
            if busy < ending.seconds:  # Otherwise its few timed calls were not like the rest.
                note(self._site.work_dir, Ended(ending.seconds - busy))

    def _write_batch(self, calls: Sequence[BenchCall], path: Path) -> list[str]:
        records = (as_record(call.options, self._site.program) for call in calls)
        path.write_text("".join(f"- {dump_flow_line(record)}" for record in records if record))
        any_stride = any("any_stride" in call.options for call in calls)
        return ["--yaml", str(path), *(["--any_stride"] if any_stride else [])]

    def _patience(self, call: BenchCall) -> float:
        limit = self._site.silence_timeout or math.inf
        if "v" in call.options or call.searches:
            return limit  # Nothing tells how long the CPU's product takes, or how many solutions there are.
        expected = call.call_count * (self.call_seconds.get(call.shape) or model_seconds(call.shape))
        share = max(_LEAST_PATIENCE_SECONDS, _SHARE_OF_TIMEOUT * (self._site.timeout or math.inf))
        return min(limit, min(_PATIENCE_SECONDS, share) + _SLOWNESS * expected)


class Batches:
    """A call that fails is noted in the journal, and left out of later passes."""

    def __init__(self, site: Site, learned: Learned) -> None:
        self._site = site
        self.processes = Processes(site, learned)
        self.status = 0
        """That of the first process whose failure stands."""
        self._failed: set[Shape] = set()
        self._alone = set(learned.alone)
        self._hangs = 0
        self._yaml_works = learned.yaml_works
        if found := re.search(SHELL_SPECIALS, site.out_dir):
            self._stop_batching(f"The program would hand the {found[0]!r} in the scratch path to a shell.")

    @property
    def learned(self) -> Learned:
        times = [pair for pair in self.processes.call_seconds.items() if pair[0] not in self._failed]
        return Learned(yaml_works=self._yaml_works, alone=self._alone, call_seconds=times)

    def run(self, calls: Iterable[BenchCall], stage: Stage) -> list[Ending]:
        """Get a result, or a cause, for each call. Returns how the processes ended."""
        waiting, first = self._groups(calls), len(self.processes.endings)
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
        return self.processes.endings[first:]

    def check_statuses(self, single_calls: Sequence[BenchCall]) -> None:
        """rocblas-bench prints a time for a call that failed, so the library must say that each succeeded.

        Its lines name no call, so where some are lacking the batch is halved. Where it is silent, as it
        always is for int8, ``-v`` makes the program heed the status, at the price of a product on the CPU.
        """
        doubtful = [call for call in single_calls if call.shape.data_type == "i8"]
        waiting = [[call for call in single_calls if call.shape.data_type != "i8"]]
        while waiting:
            for ending in self.run(waiting.pop(), _CHECK):
                timed = [call for call in ending.calls if call.shape in ending.results]
                successes = sum(_ROCBLAS_SUCCESS in line for line in ending.errors)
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
            ending = self.processes.run(group, stage, batched=len(group) > 1)
            if ending.status:
                self.status = ending.status
                note(self._site.work_dir, Untraced(str(ending)))
                return

    def _groups(self, calls: Iterable[BenchCall]) -> list[list[BenchCall]]:
        """Calls that print the same go to different processes, so that each row has only one to match."""
        batches, singles = defaultdict(list), []
        seen: Counter[object] = Counter()
        for call in calls:
            if call.shape in self._failed:
                continue
            # A search prints a row for each solution, so in a batch one that crashed would look finished.
            alone = self._yaml_works is False or call.shape in self._alone or call.searches
            if alone or not as_record(call.options, self._site.program):
                singles.append([call])
            else:
                batches[seen[key := printed_key(call, self._site.program)]].append(call)
                seen[key] += 1
        return [*batches.values(), *singles]

    def _run_batch(self, group: Sequence[BenchCall], stage: Stage) -> list[list[BenchCall]]:
        """Returns the groups that are left to run."""
        ending = self.processes.run(group, stage, batched=True)
        settled = {call.shape for call in group if self._settle(call, stage, ending)}
        if not settled:
            return self._after_nothing(group, stage, ending)
        self._yaml_works, self._hangs = True, 0
        # The process may have crashed on the call after the last that printed. Later calls never started.
        reached = 2 + max(place for place, call in enumerate(group) if call.shape in ending.results)
        if ending.status and len(settled) == len(group) and stage.profiled:
            self.status = self.status or ending.status
        doubtful = [call for call in group[:reached] if call.shape not in settled]
        self._alone.update(call.shape for call in doubtful)
        return [*([call] for call in doubtful), list(group[reached:])]

    def _after_nothing(
        self, group: Sequence[BenchCall], stage: Stage, ending: Ending
    ) -> list[list[BenchCall]]:
        """After a batch without results, tell whether the first call, ``--yaml`` or another entry failed."""
        first, *rest = group
        if not self._run_alone(first, stage):
            return [rest]
        if self._yaml_works is None:
            probe = self.processes.run([first.changed(ONE_CALL._asdict())], _PROBE, batched=True)
            self._yaml_works = first.shape in probe.results
            if not self._yaml_works:
                self._stop_batching(f"With --yaml, {self._site.program.name} {probe}")
        return _halves(rest)

    def _run_alone(self, call: BenchCall, stage: Stage) -> bool:
        """Whether it gave a timing."""
        ending = self.processes.run([call], stage, batched=False)
        result = ending.results.get(call.shape)
        self._hangs = self._hangs + 1 if ending.hung else 0
        if ending.status or not result:
            refused = not ending.hung and bool(_REFUSAL.search(ending.words))
            self.status = self.status or (0 if refused else ending.status)
            self._fail(call, str(ending), refused=refused)
        elif isinstance(result, NoTiming) and stage.timed:
            self._fail(call, result.reason)
        return call.shape not in self._failed

    def _settle(self, call: BenchCall, stage: Stage, ending: Ending) -> bool:
        """Whether a batch has given a call its final result. A wrong product is not tried again."""
        result = ending.results.get(call.shape)
        if not isinstance(result, NoTiming) or not stage.timed:
            return result is not None
        if result.is_wrong:
            self._fail(call, result.reason)
        return result.is_wrong

    def _fail(self, call: BenchCall, reason: str, *, refused: bool = False) -> None:
        self._failed.add(call.shape)
        note(self._site.work_dir, Failed(call.shape, f"{self._site.program.name} {reason}", refused))

    def _stop_batching(self, reason: str) -> None:
        self._yaml_works = False
        note(self._site.work_dir, Unbatched(reason))


def _halves(calls: list[BenchCall]) -> list[list[BenchCall]]:
    return [calls[: len(calls) // 2], calls[len(calls) // 2 :]]
