"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_rocprof.core.settings import Settings


@contextmanager
def scratch_folder(settings: Settings) -> Iterator[Path]:
    """A private local folder that is removed afterwards."""
    if settings.scratch_dir:
        Path(settings.scratch_dir).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="rocprof-", dir=settings.scratch_dir or None) as folder:
        yield Path(folder).resolve()


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path at which to build a file or a folder. It replaces ``target`` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".rocprof-", dir=target.parent))
    try:
        draft = staging / "new"
        yield draft
        if target.is_dir():
            target.rename(staging / "old")
        os.replace(draft, target)  # noqa: PTH105
    finally:
        shutil.rmtree(staging, ignore_errors=True)
