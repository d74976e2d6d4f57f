"""Package in a process that is killed at a chosen moment."""

import itertools
import os
import signal
import sys

from airflow_rocprof.core.package.build import PackageOptions, build_package
from tests.support import forked

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "sqlite3.connect")


def package_until(moment, inputs, out, settings):
    """Move ``inputs`` into ``out``, and die before step number ``moment``. False if it finished before."""
    status = forked(_package, moment, inputs, out, settings)
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def _package(moment, inputs, out, settings):
    steps = itertools.count()

    def die_in_time(event, arguments):
        writes = event in _CHANGES or (event == "open" and arguments[2] & os.O_CREAT)
        if writes and next(steps) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_in_time)
    build_package(inputs, out, replace=True, options=PackageOptions(move=True, settings=settings))
