"""Which nights and subjects of a history the user wants."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from airflow_rocprof.core.history.naming import names_shape
from airflow_rocprof.core.model.shapes import Shape, Subjects
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option


@dataclass(frozen=True, kw_only=True)
class Selection:
    of: Subjects | None = option(
        None, "By default what each night was judged by, or else its shapes if it has any.", "shapes|kernels"
    )
    shapes: list[str] | str = option(
        list,
        "Only these shapes or kernels. Each is given by some of its words, such as ``TN m=4096``.",
        "WORDS",
        flags=("--shape",),
        templated=True,
    )
    since: date | None = option(
        None, "The first day, in UTC, such as ``2026-03-01``.", "DATE", templated=True
    )
    until: date | None = option(None, "The last day.", "DATE", templated=True)
    last: int | None = option(None, "Only the latest so many nights.", "N")

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError(f"The first day, {self.since}, is after the last, {self.until}.")
        if self.last is not None and self.last < 1:
            raise InputError(f"The number of nights must be 1 or more, not {self.last}.")

    def has_subject(self, shape: Shape) -> bool:
        texts = [self.shapes] if isinstance(self.shapes, str) else self.shapes
        return not texts or any(names_shape(text, shape) for text in texts)

    def has_time(self, time: datetime | None) -> bool:
        if time is None:
            return not (self.since or self.until)
        return (self.since or date.min) <= time.astimezone(UTC).date() <= (self.until or date.max)
