"""``manifest.json``: what a package holds, and what it should have held."""

from datetime import datetime
from typing import Literal

import msgspec

from airflow_rocprof.core.benchmarks.plan import BenchmarkInfo
from airflow_rocprof.core.documents import Document
from airflow_rocprof.core.results.shard_result import MissingShape, ShardResult
from airflow_rocprof.core.results.verdicts import Comparison

MANIFEST_FILE = "manifest.json"
REPORT_FILE = "report.html"


class ShardRecord(msgspec.Struct, kw_only=True):
    name: str
    estimated_seconds: float | None = None
    result: ShardResult | None = None
    """None for a planned shard that left no result."""
    recheck: bool = False
    """True for a second measurement of suspects, which is not part of the plan."""

    @property
    def failed(self) -> bool:
        return self.result is None or self.result.status != "complete"


class Manifest(Document, kw_only=True):
    format_version: int = 1
    created_at: datetime
    created_by: str
    status: Literal["complete", "partial"]
    benchmark: BenchmarkInfo | None = None
    databases: list[str] = []
    shards: list[ShardRecord] = []
    missing: list[MissingShape] = []
    comparison: Comparison | None = None
    checksums: dict[str, str] = {}
    """SHA-256 of every other file, by its path in the package."""
