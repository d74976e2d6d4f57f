"""Whether a process that prints nothing is still writing files."""

import contextlib
import os
import time


def seconds_since_write(folder: str | os.PathLike[str]) -> float:
    """The age of the latest change under a folder."""
    latest = 0.0
    for parent, _, files in os.walk(folder):
        for name in (".", *files):
            # The change time, because a program cannot set it, as it can the modification time.
            with contextlib.suppress(OSError):
                latest = max(latest, os.lstat(f"{parent}/{name}").st_ctime)
    return time.time() - latest
