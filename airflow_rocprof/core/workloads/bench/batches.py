"""Runs calls in as few processes as it can, so that a call that crashes or hangs costs only itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.process.tools import SHELL_SPECIALS
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.journal import Failed, Site, Unbatched, Untraced, note
from airflow_rocprof.core.workloads.bench.output import NoTiming, sizes_of
from airflow_rocprof.core.workloads.bench.processes import Ending, Processes, Stage
from airflow_rocprof.core.workloads.bench.records import as_record

_REFUSAL = re.compile(r"(unrecogni[sz]ed|unknown) (option|argument)|invalid (value|choice|combination)", re.I)
_MOST_HANGS_IN_A_ROW = 5
_PROBE = Stage("probe")


class Batches:
    """A call that fails is noted in the journal, and left out of later passes."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.processes = Processes(site)
        self.status = 0
        """That of the first process whose failure stands."""
        self._failed: set[Shape] = set()
        self._alone: set[Shape] = set()
        self._hangs = 0
        self._yaml_works: bool | None = None
        if found := re.search(SHELL_SPECIALS, site.out_dir):
            self._stop_batching(f"The program would hand the {found[0]!r} in the scratch path to a shell.")

    def run(self, calls: Iterable[BenchCall], stage: Stage) -> None:
        """Get a result, or a cause, for each call."""
        waiting = self._groups(calls)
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

    def record(self, calls: Iterable[BenchCall], stage: Stage) -> None:
        """Run calls that are known to work, for the profiler's sake alone."""
        for group in self._groups(calls) if self._hangs < _MOST_HANGS_IN_A_ROW else []:
            ending = self.processes.run(group, stage, batched=len(group) > 1)
            if ending.outcome.status or ending.outcome.hung:
                self.status = ending.outcome.status or 1
                note(self._site.work_dir, Untraced(_how_it_ended(ending)))
                return

    def _groups(self, calls: Iterable[BenchCall]) -> list[list[BenchCall]]:
        """Calls of equal sizes go to different processes, so that each row has only one call to match."""
        batches, singles = defaultdict(list), []
        seen: Counter[tuple[str, ...]] = Counter()
        for call in calls:
            if call.shape in self._failed:
                continue
            # A search prints a row for each solution, so in a batch one that crashed would look finished.
            alone = self._yaml_works is False or call.shape in self._alone or call.searches
            if alone or not as_record(call.options, self._site.program):
                singles.append([call])
            else:
                batches[seen[sizes_of(call.shape)]].append(call)
                seen[sizes_of(call.shape)] += 1
        return [*batches.values(), *singles]

    def _run_batch(self, group: Sequence[BenchCall], stage: Stage) -> list[list[BenchCall]]:
        """Returns the groups that are left to run."""
        ending = self.processes.run(group, stage, batched=True)
        settled = {call.shape for call in group if self._settle(call, ending)}
        if not settled:
            return self._after_nothing(group, stage, ending)
        self._yaml_works, self._hangs = True, 0
        # Up to the call after the last that printed, the process has had its chance.
        reached = 2 + max(place for place, call in enumerate(group) if call.shape in ending.results)
        if ending.outcome.status and len(settled) == len(group) and stage.profiled:
            self.status = self.status or ending.outcome.status
        doubtful = [call for call in group[:reached] if call.shape not in settled]
        self._alone.update(call.shape for call in doubtful)
        return [*([call] for call in doubtful), list(group[reached:])]

    def _after_nothing(
        self, group: Sequence[BenchCall], stage: Stage, ending: Ending
    ) -> list[list[BenchCall]]:
        """The fault is the first call's, or the host's, or that of an entry which spoils the whole file."""
        first, *rest = group
        if not self._run_alone(first, stage):
            return [rest]
        if self._yaml_works is None:
            probe = self.processes.run([first.changed({"iters": 1, "cold_iters": 0})], _PROBE, batched=True)
            self._yaml_works = first.shape in probe.results
            if not self._yaml_works:
                how = _how_it_ended(ending) if ending.outcome.status else "printed no result."
                self._stop_batching(f"With --yaml, {self._site.program.name} {how}")
        return [rest[: len(rest) // 2], rest[len(rest) // 2 :]]

    def _run_alone(self, call: BenchCall, stage: Stage) -> bool:
        """Whether it gave a timing."""
        ending = self.processes.run([call], stage, batched=False)
        outcome, result = ending.outcome, ending.results.get(call.shape)
        self._hangs = self._hangs + 1 if outcome.hung else 0
        if outcome.status or outcome.hung:
            self.status = self.status or outcome.status
            self._fail(call, _how_it_ended(ending), refused=bool(_REFUSAL.search(outcome.last_words)))
        elif not isinstance(result, Measurement):
            self._fail(call, result.reason if result else "printed no valid result for it.")
        return call.shape not in self._failed

    def _settle(self, call: BenchCall, ending: Ending) -> bool:
        """Whether a batch has the last word on a call. A wrong product gets no second chance."""
        result = ending.results.get(call.shape)
        if isinstance(result, NoTiming) and result.is_wrong:
            self._fail(call, result.reason)
            return True
        return isinstance(result, Measurement)

    def _fail(self, call: BenchCall, reason: str, *, refused: bool = False) -> None:
        self._failed.add(call.shape)
        note(self._site.work_dir, Failed(call.shape, f"{self._site.program.name} {reason}", refused))

    def _stop_batching(self, reason: str) -> None:
        self._yaml_works = False
        note(self._site.work_dir, Unbatched(reason))


def _how_it_ended(ending: Ending) -> str:
    words = ending.outcome.last_words.rstrip(".")
    return f"{ending.outcome}: {words}." if words else f"{ending.outcome}."
