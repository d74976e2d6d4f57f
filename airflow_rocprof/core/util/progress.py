"""Progress of long work: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

log = logging.getLogger(__name__)

Advance = Callable[[float], None]
"""Reports that so much more of the total is done."""

LOG_EVERY_SECONDS = 10.0


def progress(title: str, total: float) -> AbstractContextManager[Advance]:
    """Follow the block's work, in any unit. Short work leaves no trace. Do not nest the blocks."""
    return _bar(title, total) if sys.stderr.isatty() else _log_lines(title, total)


@contextmanager
def _bar(title: str, total: float) -> Iterator[Advance]:
    # Imported here, so that commands in a pipe start at once.
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _log_lines(title: str, total: float) -> Iterator[Advance]:
    done = 0.0
    started = logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        if total and (now := time.monotonic()) - logged >= LOG_EVERY_SECONDS:
            logged = now
            log.info("%s: %.0f%% after %.0f s.", title, min(100, 100 * done / total), now - started)

    yield advance
