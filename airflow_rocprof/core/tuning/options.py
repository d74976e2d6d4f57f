"""What the user may set about a tuning."""

from dataclasses import dataclass

from airflow_rocprof.core.ab.options import AbOptions
from airflow_rocprof.core.model.criteria import DEFAULT_MIN_CHANGE
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option

WORKLOAD = "hipblaslt-bench"


@dataclass(frozen=True, kw_only=True)
class TuneOptions(AbOptions):
    margin: float = option(DEFAULT_MIN_CHANGE, "The share of the time that an entry must save.", "FRACTION")
    time_budget: float | None = option(
        None, "Seconds after which a shard starts no further search. The check comes on top.", "SECONDS"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.margin < 1:
            raise InputError(f"The margin must lie between 0 and 1, such as 0.05 for 5%, not {self.margin}.")
        if self.time_budget is not None and not self.time_budget > 0:
            raise InputError(f"The time budget must be more than 0 seconds, not {self.time_budget}.")


@dataclass(frozen=True, kw_only=True)
class ShareOptions:
    share: float = option(1.0, "Tune only the costliest shapes, up to this share of the time.", "FRACTION")

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise InputError(f"The share must be over 0 and at most 1, such as 0.9, not {self.share}.")
