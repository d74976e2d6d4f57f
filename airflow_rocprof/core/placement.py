"""Where a command's shards run. Under Airflow, its executor places them instead."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from types import SimpleNamespace
from typing import Protocol

from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.devices.discover import select_devices
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.run import Observer, Progress
from airflow_rocprof.core.stages import ShardTask, check, profile
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError, cause_of

log = logging.getLogger(__name__)

TRIES = 3
RETRY_SECONDS = 1.0
_MOST_CPU_CORES = 8

Watch = Callable[[], AbstractContextManager[Observer]]
"""Shows what the shards do, for as long as they run."""


def is_worth_another_try(error: BaseException, tries: int) -> bool:
    """As in the DAG: a bad input gets one try, a host that lacks something two, and any other fault three."""
    return tries < (1 if isinstance(error, InputError) else 2 if isinstance(error, SetupError) else TRIES)


@dataclass(eq=False)
class PlacedShard:
    """A shard's task, and how its tries have gone."""

    name: str
    task: ShardTask
    tries: int = 0
    error: RocprofError | None = None
    """That of its last try."""

    def end_try(self, *, counts: bool = True) -> bool:
        """Log how a try has ended, and tell whether the shard is to run again."""
        self.tries += counts
        if not self.error:
            log.info("%s is done.", self.name)
            return False
        again = not counts or is_worth_another_try(self.error, self.tries)
        cause = str(self.error).partition("\n")[0]
        log.info("%s %s. %s", self.name, "failed, and is tried again" if again else "failed", cause)
        return again


class Placement(Protocol):
    @property
    def device_count(self) -> int:
        """How many shards run at once."""

    def check(self, request: ProfileRequest, builds: Sequence[Build], benchmark: Benchmark | None) -> None:
        """Raise now what would fail every shard."""

    def run(self, shards: Sequence[PlacedShard]) -> None:
        """Run the stage ``profile`` on each shard, with retries. If it raises, none is left running."""


_Running = dict[Connection, tuple[PlacedShard, BaseProcess]]


class LocalPool:
    """This host, with a process for each device. Each takes the first device whose lease is free."""

    def __init__(
        self, devices: str, settings: Settings, watch: Watch = lambda: nullcontext(Observer())
    ) -> None:
        self._selection, self._settings, self._watch = DeviceSelection.parse(devices), settings, watch

    @cached_property
    def device_count(self) -> int:
        count = len(select_devices(self._selection, self._settings))
        return min(count, _MOST_CPU_CORES) if self._selection.kind == "cpu" else count

    def check(self, request: ProfileRequest, builds: Sequence[Build], benchmark: Benchmark | None) -> None:
        check([request], self._settings, builds, benchmark)

    def run(self, shards: Sequence[PlacedShard]) -> None:
        waiting = deque(shards)
        running: _Running = {}
        at_once = max(1, self.device_count // max((each.task.request.gpus for each in shards), default=1))
        with self._watch() as observer, _stopping(running):
            while waiting or running:
                while waiting and len(running) < at_once:
                    self._start(waiting.popleft(), running)
                for shard in _follow(running, observer):
                    if shard.end_try():
                        waiting.append(shard)

    def _start(self, shard: PlacedShard, running: _Running) -> None:
        shard.error = RocprofError("Its process was killed.")  # Until the process reports.
        # A fork costs no imports. This process has no other threads, whose locks it would inherit.
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(
            target=_work, args=(shard, self._settings, os.getpid(), theirs, [ours, *running])
        )
        with theirs:
            process.start()
        running[ours] = shard, process


def _follow(running: _Running, observer: Observer) -> Iterator[PlacedShard]:
    """Pass on what the processes have to say, and yield the shards of those that have ended."""
    ready = wait(list(running))
    for pipe in [each for each in running if each in ready]:
        shard, process = running[pipe]
        try:
            message = pipe.recv()
        except (EOFError, OSError):
            pipe.close()
            process.join()
            del running[pipe]
            yield shard
            continue
        if isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
        elif isinstance(message, Progress):
            if observer.progress:
                observer.progress(message)
        elif isinstance(message, tuple):
            observer.echo(*message)
        else:
            shard.error = message


@contextmanager
def _stopping(running: _Running) -> Iterator[None]:
    """After Ctrl-C or TERM, let each shard end its programs and leave a result. A second one kills them."""
    try:
        yield
    finally:
        try:
            for pipe, (_, process) in running.items():
                process.terminate()
                pipe.close()
            for _, process in running.values():
                process.join()
        finally:
            for _, process in running.values():
                process.kill()


def _work(
    shard: PlacedShard, settings: Settings, parent: int, pipe: Connection, others: Sequence[Connection]
) -> None:
    """A shard's process. It sends its progress, its output and its warnings, and last its error or None."""
    stop, sending = threading.Event(), threading.Lock()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    for inherited in others:
        inherited.close()

    def send(message: object) -> None:
        with sending, suppress(BrokenPipeError):
            pipe.send(message)

    handler = QueueHandler(SimpleNamespace(put_nowait=send))
    handler.setLevel(logging.WARNING)
    logging.getLogger("airflow_rocprof").handlers = [handler]
    observer = Observer(
        echo=lambda stream, line: send((stream, line)),
        cancelled=lambda: stop.is_set() or os.getppid() != parent,
        progress=send,
    )
    time.sleep(RETRY_SECONDS if shard.tries else 0)
    try:
        profile(shard.task, settings, observer)
    except Exception as error:
        send(error if isinstance(error, RocprofError) else RocprofError(cause_of(error)))
    else:
        send(None)
