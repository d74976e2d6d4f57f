"""Real containers, by bubblewrap."""

import os
import shutil
import subprocess
from functools import cache

import pytest

HOSTS_FILES = ("--dev-bind", "/", "/")
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")
SYSTEM_ALONE = (*(word for path in _SYSTEM for word in ("--ro-bind-try", path, path)), "--dev", "/dev")
"""Like an image, it has the system's ``python3``, and nothing of ours."""


def bwrap(*words):
    """A launcher. Without a working bubblewrap the test skips, except in CI, where it fails."""
    if not _works():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("bubblewrap is missing, or may not run here")
    return ["bwrap", *map(str, words), "--"]


@cache
def _works():
    return shutil.which("bwrap") and not subprocess.run(["bwrap", *HOSTS_FILES, "true"]).returncode
