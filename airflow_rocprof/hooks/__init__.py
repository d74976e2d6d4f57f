"""Hooks: SQL on profiles."""

from airflow_rocprof.hooks.rocpd import RocpdHook

__all__ = ["RocpdHook"]
