"""The ``Store`` of a command that also takes URIs."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from airflow_rocprof.cli._options import read_settings
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.locations import local_path
from airflow_rocprof.core.util.store import LOCAL, Store


@contextmanager
def store_for(arguments: argparse.Namespace, *locations: str) -> Iterator[Store]:
    """This host's disks, unless a location is in an object store. Only then is Airflow imported."""
    if all(map(local_path, locations)):
        yield LOCAL
        return
    from airflow_rocprof.storage.workspace import Workspace

    settings = read_settings(arguments)
    with scratch_folder(settings.scratch_root) as scratch:
        yield Workspace(settings, scratch)
