"""One build's compiling, which goes on beside the measuring and has no lease."""

import dataclasses
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.series import Series
from airflow_rocprof.core.process.supervise import Observer, Outcome
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import CompilingWorkload

_PAUSE_SECONDS = 0.05


class _Stopped(Exception):
    """Ends the workload's compiling. The series knows why."""


class Compilation:
    """Runs in a thread for the length of a ``with`` block."""

    def __init__(
        self,
        workload: CompilingWorkload,
        benchmark: Benchmark,
        job: Job,
        build: BuildRecord,
        observer: Observer,
    ) -> None:
        self.job = job
        self._parts = workload.compile(benchmark, job, build, self)
        self._ready: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._abandoned = False
        self._observer = dataclasses.replace(
            observer, cancelled=lambda: self._abandoned or observer.cancelled()
        )
        self._thread = ThreadPoolExecutor(1)
        self.series = Series(self._observer)

    def __enter__(self) -> Self:
        self._future = self._thread.submit(self._compile)
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()

    def abandon(self) -> None:
        """Returns when none of its processes is left."""
        self._abandoned = True
        self._thread.shutdown()

    @property
    def has_ready_parts(self) -> bool:
        return not self._ready.empty()

    def take_parts(self, *, wait_for_all: bool = False) -> list[int]:
        """Wait for parts that have not been taken yet. Empty when no more will come."""
        while not self._future.done() and (wait_for_all or not self.has_ready_parts):
            time.sleep(_PAUSE_SECONDS)
        if self._future.done():
            self._future.result()
        return [self._ready.get() for _ in range(self._ready.qsize())]

    def run(self, command: Command) -> int:
        if (status := self.series.run(command, self.job).status) is None:
            raise _Stopped
        return status

    def pause(self) -> None:
        if self._observer.cancelled():
            self.series.note(Outcome(None, "The run was cancelled.", cancelled=True))
            raise _Stopped
        time.sleep(_PAUSE_SECONDS)

    def _compile(self) -> None:
        try:
            for part in self._parts:
                self._ready.put(part)
        except _Stopped:
            pass
        except (RocprofError, OSError) as error:
            self.series.note(Outcome(None, f"Compiling failed: {str(error).rstrip('.')}."))
