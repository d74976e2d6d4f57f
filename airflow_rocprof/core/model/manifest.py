"""``manifest.json``: what a package holds, and what it should have held."""

import textwrap
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from airflow_rocprof.core.model.comparisons import AnyComparison, Comparison, Outcome
from airflow_rocprof.core.model.plan import BenchmarkInfo
from airflow_rocprof.core.model.shard_result import BuildRecord, MissingShape, ShardResult
from airflow_rocprof.core.util.documents import Document, convert_stored, read_document

MANIFEST_FILE = "manifest.json"
REPORT_FILE = "report.html"
REPRODUCER_FILE = "repro.sh"
PLAN_FOLDER = "plan"
PACKAGE_SUFFIX = ".rpdb"

_SUMMARY_LINES = 5
_SUMMARY_WIDTH = 300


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

    @property
    def error(self) -> str:
        return self.result.error if self.result else "The shard left no result."

    @property
    def folder(self) -> str:
        """Where its result and log lie in the package."""
        return f"{'rechecks' if self.recheck else 'shards'}/{self.name}"


class TaskFailure(msgspec.Struct, frozen=True, omit_defaults=True):
    task: str
    cause: str
    shard: str = ""
    """The shard whose failed result has the same cause, if there is one."""


class Manifest(Document, kw_only=True):
    format_version: int = 1
    created_at: datetime
    created_by: str
    origin: str = ""
    """The Airflow task instance that wrote it, by which a retry knows its own package."""
    status: Literal["complete", "partial"]
    benchmark: BenchmarkInfo | None = None
    labels: dict[str, str] = {}
    """Those of the build, such as its commit."""
    databases: list[str] = []
    """As in the index: relative to the package, and outside it if it is ``index_only``."""
    index_only: bool = False
    scrubbed: bool = False
    """Whether environment values that are not on the allow-list were removed from the databases."""
    shards: list[ShardRecord] = []
    missing: list[MissingShape] = []
    failures: list[TaskFailure] = []
    """The run's tasks that had failed when it was packaged."""
    comparison: AnyComparison | None = None
    moved: dict[str, str] = {}
    """The files that were moved in, by URI, each with its size and time. A retry removes what is left."""
    checksums: dict[str, str] = {}
    """SHA-256 of every other file, by its path in the package."""
    row_checksums: dict[str, str] = {}
    """Of each database's profile rows, which stay the same when Optiq writes to the file."""
    own_checksum: str = ""
    """Of all the other fields."""

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        manifest = convert_stored(fields | {"comparison": None}, cls)
        if verdicts := fields.get("comparison"):
            manifest.comparison = Comparison.from_stored(msgspec.convert(verdicts, dict[str, Any]))
        return manifest

    def stored(self) -> object:
        return msgspec.structs.asdict(self) | {"comparison": self.comparison and self.comparison.stored()}

    @property
    def outcome(self) -> Outcome | None:
        """None if it was not judged. Like its run, it has failed if a shard or a task did."""
        if not self.comparison:
            return None
        return self.comparison.outcome if self.status == "complete" and not self.failures else "failed"

    def summary(self, explained: Collection[str] = ()) -> str:
        """The status, the first missing shapes, and the errors of shards other than the ``explained``."""
        shards = [record for record in self.shards if not record.recheck]
        failed = [record for record in shards if record.failed]
        errors = [f"Shard {each.name} failed: {each.error}" for each in failed if each.name not in explained]
        missing = [f"Missing from {entry.shard}: {entry.shape}" for entry in self.missing]
        counts = f"failed shards: {len(failed)} of {len(shards)}, missing shapes: {len(missing)}"
        head = "Complete." if self.status == "complete" else f"Partial ({counts})."
        return "\n".join([head, *_first(errors, "failed shards"), *_first(missing, "missing shapes")])


def builds_of(shards: Iterable[ShardRecord]) -> list[BuildRecord]:
    """The distinct builds of a run's first measurements."""
    results = (record.result for record in shards if record.result and not record.recheck)
    found = {(str(build), build.digest): build for result in results for build in result.builds}
    return list(found.values())


def _first(lines: list[str], noun: str) -> list[str]:
    shown = [textwrap.shorten(line, _SUMMARY_WIDTH) for line in lines[:_SUMMARY_LINES]]
    hidden = len(lines) - len(shown)
    return [*shown, f"More {noun} in {MANIFEST_FILE}: {hidden}."] if hidden else shown


def read_manifest(package: Path) -> Manifest:
    return read_document(Manifest, package / MANIFEST_FILE)
