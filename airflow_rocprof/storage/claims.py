"""One writer at a time in an object store, which has no locks.

A writer puts a claim beside its output and then lists the folder. Of two that do so at once, at least one
sees the other's claim, and steps back. A claim is renewed while its writer lives.
"""

import itertools
import logging
import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.files import lock_name
from airflow_rocprof.storage.remote import Remote

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 5.0
_RENEWALS_MISSED = 6
"""After so many, a claim's writer counts as dead."""


@contextmanager
def claimed(output: Remote) -> Iterator[None]:
    """Wait until no other task writes ``output``, and keep the others out."""
    claim = _Claim(output)
    try:
        claim.take()
    except RocprofError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
        log.warning("%s cannot be claimed against a second writer. %s", output, error)
    else:
        claim.renewer.start()
    try:
        yield
    finally:
        claim.give_up()


class _Claim:
    def __init__(self, output: Remote) -> None:
        self._output = output
        self._folder = output / ".."
        self._prefix = lock_name(PurePosixPath(output.path).name)
        # A renewal takes a new name, so that the others can tell it without comparing clocks.
        token = secrets.token_hex(8)
        self._names = (f"{self._prefix}-{token}-{number}" for number in itertools.count())
        self._name = ""
        self._done = threading.Event()
        self.renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def take(self) -> None:
        self._renew()
        while self._rivals():
            self._withdraw()
            log.info("Waiting for another task that is writing %s.", self._output)
            self._outwait_rivals()
            self._renew()

    def give_up(self) -> None:
        self._done.set()
        if self.renewer.is_alive():
            self.renewer.join()
        with suppress(RocprofError):  # One that stays only delays the next writer.
            self._withdraw()

    def _rivals(self) -> list[str]:
        return [name for name in self._folder.names() if name.startswith(self._prefix) and name != self._name]

    def _outwait_rivals(self) -> None:
        first_seen: dict[str, float] = {}
        while True:
            time.sleep(random.uniform(0, RENEWAL_SECONDS / 5))
            if not (rivals := self._rivals()):
                return
            now = time.monotonic()
            for name in rivals:
                if now - first_seen.setdefault(name, now) > RENEWAL_SECONDS * _RENEWALS_MISSED:
                    self._remove(name)

    def _keep_renewing(self) -> None:
        while not self._done.wait(RENEWAL_SECONDS):
            with suppress(RocprofError):  # The writer meets the same outage.
                self._renew()

    def _renew(self) -> None:
        (self._folder / (name := next(self._names))).touch()
        self._withdraw(successor=name)

    def _withdraw(self, successor: str = "") -> None:
        old, self._name = self._name, successor
        if old:
            self._remove(old)

    def _remove(self, name: str) -> None:
        try:
            self._folder.delete([name])
        except RocprofError:
            if name in self._folder.names():  # Else another writer was quicker.
                raise
