"""An object store in this process's memory."""

from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem


def attach_empty_store(monkeypatch):
    """Return the URI of an empty folder in it."""
    store = MemoryFileSystem(skip_instance_cache=True)
    store.store, store.pseudo_dirs = {}, ["", "/bucket"]
    monkeypatch.setitem(vars(attach("memory")), "fs", store)
    return "memory://bucket/root"
