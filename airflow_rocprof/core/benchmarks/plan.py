"""``plan.json``: the shards of one split. Their files lie beside it."""

import msgspec

from airflow_rocprof.core.documents import Document

PLAN_FILE = "plan.json"


class BenchmarkInfo(msgspec.Struct, kw_only=True):
    name: str
    file: str
    format: str
    sha256: str


class PlannedShard(msgspec.Struct, kw_only=True):
    name: str
    file: str
    sizes: int
    estimated_seconds: float


class Plan(Document, kw_only=True):
    format_version: int = 1
    benchmark: BenchmarkInfo
    shards: list[PlannedShard]
