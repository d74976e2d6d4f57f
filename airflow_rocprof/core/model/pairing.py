"""What the verdicts of an A/B say beyond those of a night."""

import msgspec

from airflow_rocprof.core.model.shard_result import BuildRecord


class Pairing(msgspec.Struct, kw_only=True):
    a: BuildRecord
    b: BuildRecord
    low: float | None = None
    high: float | None = None
    """The interval of the overall change: the weighted one if there is one, or else the geometric mean."""
    min_change: float | None = None
    """The smallest change that counted."""

    def warning(self) -> str:
        """Empty unless the two builds are one and the same."""
        if not self.a.digest or self.a.digest != self.b.digest:
            return ""
        return (
            f"SAME BUILD TWICE: {self.a.name} and {self.b.name} have the same programs, libraries and "
            "variables, as far as we can see. This A/B shows only the noise."
        )


def interval_text(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:+.1%} to {high:+.1%}"
