"""What a shard leaves for the judge, beside its ``tuning.txt``."""

from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.documents import Document

OUTCOME_FILE = "tuning.json"
DEFAULT, TUNED, SEARCH = range(3)
"""The places of the three builds, which differ in one variable."""


class ShardOutcome(Document, kw_only=True):
    format_version: int = 1
    first_fresh_round: int
    """From this round on, no timing had a say in which entries were kept."""
    reasons: list[tuple[Shape, str]]
    """Why a shape has no entry."""
    error: str = ""
