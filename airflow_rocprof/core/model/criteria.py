"""What the user may set about a comparison."""

from dataclasses import dataclass

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option

DEFAULT_MIN_CHANGE = 0.03
DEFAULT_WINDOW = 20
_LONGEST_WINDOW = 365


@dataclass(frozen=True, kw_only=True)
class Criteria:
    min_change: float = option(
        DEFAULT_MIN_CHANGE, "The smallest change that matters, as a fraction of the time.", "FRACTION"
    )
    window: int = option(DEFAULT_WINDOW, "How many recent nights a baseline rests on.", "N")
    strict: bool = option(
        False, "Fail when shapes cannot be compared, as after a change of the device model or the profiler."
    )

    def __post_init__(self) -> None:
        if not isinstance(self.min_change, int | float) or not 0 < self.min_change < 1:
            raise InputError(
                "The smallest change that matters must lie between 0 and 1, such as 0.05 for 5%, "
                f"not {self.min_change!r}."
            )
        if not isinstance(self.window, int) or not 1 <= self.window <= _LONGEST_WINDOW:
            raise InputError(f"The window must be 1 to {_LONGEST_WINDOW} nights, not {self.window!r}.")
