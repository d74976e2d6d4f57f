"""What the verdicts of an A/B say beyond those of a night."""

from typing import Literal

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


Finding = Literal["build", "machine", "neither", "undecided"]


class ReferenceCheck(msgspec.Struct, kw_only=True, omit_defaults=True):
    """How a night's suspect did in an A/B against the reference build."""

    name: str
    """Of the reference."""
    finding: Finding
    """What the A/B blames. With ``neither``, it counted as a plain second measurement."""
    change: float | None = None
    low: float | None = None
    high: float | None = None
    """The night's build against the reference, and the interval."""

    def __str__(self) -> str:
        if self.change is None:
            return f"the A/B against {self.name} is undecided"
        interval = interval_text(self.low, self.high)
        figures = f"{self.change:+.1%}" + (f", 95% interval {interval}" if interval else "")
        phrases = {
            "build": f"slower than {self.name} on the same card",
            "machine": f"the machine is slower, since {self.name} is as slow",
            "neither": f"no slower than {self.name}",
            "undecided": f"the A/B against {self.name} is undecided",
        }
        return f"{phrases[self.finding]} ({figures})"


def interval_text(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:+.1%} to {high:+.1%}"
