"""What the verdicts of an A/B say beyond those of a night."""

import msgspec

from airflow_rocprof.core.model.shard_result import BuildRecord


class Pairing(msgspec.Struct, kw_only=True):
    a: BuildRecord
    b: BuildRecord
    low: float | None = None
    high: float | None = None
    """The interval of the overall change."""
