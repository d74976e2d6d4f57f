"""A command's shards as one job array. Those that must run again go into further ones."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.placement import PlacedShard
from airflow_rocprof.core.slurm import client
from airflow_rocprof.core.slurm.client import ControllerAway, JobStatus
from airflow_rocprof.core.slurm.options import Setbacks, SlurmOptions, check_submitter
from airflow_rocprof.core.slurm.submission import Submission
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.terminal import count_of

log = logging.getLogger(__name__)


@dataclass
class _Array:
    submission: Submission
    shards: dict[int, PlacedShard]
    """Those whose jobs have not ended, by their place."""
    is_confirmed: bool = False


class SlurmCluster:
    """A ``Placement``. Each poll is one request to Slurm, however many jobs there are."""

    def __init__(self, options: Mapping[str, Any], settings: Settings, device_count: int) -> None:
        self._options, self._settings, self.device_count = SlurmOptions.parse(options), settings, device_count
        self._has_submitted = False
        self._waiting: list[PlacedShard] = []
        self._arrays: list[_Array] = []
        self._setbacks: dict[PlacedShard, Setbacks] = defaultdict(Setbacks)

    def check(self, request: ProfileRequest, builds: Sequence[Build], benchmark: Benchmark | None) -> None:
        check_submitter([request], self._settings, builds, benchmark)

    def run(self, shards: Sequence[PlacedShard]) -> None:
        self._waiting, self._arrays = list(shards), []
        started, shown = time.monotonic(), ""
        try:
            while self._waiting or self._arrays:
                try:
                    self._submit_waiting()
                    time.sleep(client.poll_seconds(time.monotonic() - started))
                    news = self._poll()
                except ControllerAway as error:
                    news = f"Waiting. {error}"
                    time.sleep(client.poll_seconds(time.monotonic() - started))
                if news and news != shown:
                    log.info("%s", shown := news)
        finally:
            for array in self._arrays:  # First what is quick, in case of a second Ctrl-C.
                array.submission.withdraw()
            for array in self._arrays:
                array.submission.cancel()

    def _submit_waiting(self) -> None:
        alike = grouped((self._setbacks[shard], shard) for shard in self._waiting)
        for setbacks, shards in alike.items():
            self._waiting = [shard for shard in self._waiting if shard not in shards]
            tasks = [shard.task for shard in shards]
            array = _Array(Submission.prepare(tasks, self._settings), dict(enumerate(shards)))
            self._arrays.append(array)
            try:
                job = array.submission.submit(tasks, self._options, setbacks, self._settings)
            except InputError as error:
                self._arrays.pop()
                if not self._has_submitted:
                    raise
                # What has been measured by now is still packaged.
                for shard in shards:
                    shard.error = shard.error or error
                    log.info("%s failed. %s", shard.name, error)
            else:
                array.is_confirmed = self._has_submitted = True
                log.info("Submitted %s as Slurm job %s.", count_of(len(tasks), "shard"), job)

    def _poll(self) -> str:
        """Deal with the jobs that have ended, and tell what the others do."""
        if not self._arrays:
            return ""
        queue = client.squeue([array.submission.name for array in self._arrays])
        states: Counter[str] = Counter()
        for array in list(self._arrays):
            submission = array.submission
            array.is_confirmed |= bool(queue.find(submission.name)) or submission.has_started
            for place, shard in list(array.shards.items()):
                if (job := queue.find(submission.name, place)) and not job.has_ended:
                    states[job.summary] += 1
                    continue
                if array.is_confirmed:
                    self._finish(shard, submission, place, job)
                else:  # The controller was away, and the submission did not reach it.
                    self._waiting.append(shard)
                del array.shards[place]
            if not array.shards:
                submission.withdraw()
                self._arrays.remove(array)
        return f"Jobs: {', '.join(f'{n} {state}' for state, n in sorted(states.items()))}." if states else ""

    def _finish(self, shard: PlacedShard, submission: Submission, place: int, job: JobStatus | None) -> None:
        ending = submission.ending(place, shard.task, job, self._options, self._setbacks[shard])
        shard.error, self._setbacks[shard] = ending.error, ending.setbacks
        for warning in ending.warnings:
            log.warning("%s", warning)
        if shard.end_try(counts=not ending.is_interruption):
            self._waiting.append(shard)
