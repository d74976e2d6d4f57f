"""``plan.json``: the shards of one split. Their files lie beside it."""

from typing import Literal

import msgspec

from airflow_rocprof.core.util.documents import Document

PLAN_FILE = "plan.json"

EstimateSource = Literal["measured", "scaled", "model"]
"""A size's own timing, the model scaled to the timings of other sizes, or the model alone."""


class BenchmarkInfo(msgspec.Struct, kw_only=True):
    name: str
    file: str
    format: str
    sha256: str
    notes: list[str] = []
    """What was assumed in reading it, and what was passed over. Each is a sentence for the user."""


class PlannedShard(msgspec.Struct, kw_only=True):
    name: str
    file: str
    sizes: int
    kernels: int = 0
    """How many permutations and custom kernels it compiles."""
    estimated_seconds: float
    compile_seconds: float = 0.0
    """The part of the estimate that is spent compiling."""
    estimate_sources: dict[EstimateSource, int] = {}
    """How many of the sizes have their estimate from each source."""
    device: int | None = None
    sha256: str = ""


class EmptyGroup(msgspec.Struct):
    problem: int
    group: int


class Plan(Document, kw_only=True):
    format_version: int = 1
    benchmark: BenchmarkInfo
    shards: list[PlannedShard]
    """The longest first."""
    balance: float = 1.0
    """The longest shard's estimate over the mean. 1 is perfect."""
    timings: str | None = None
    """The name of the package or CSV whose measurements were used."""
    empty_groups: list[EmptyGroup] = []
    """Groups without sizes, which are in no shard."""
    skipped_lines: int = 0
    """Lines of a list of GEMMs that were not GEMMs."""
