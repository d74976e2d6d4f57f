"""What the user may set about an A/B, beyond the criteria of any comparison."""

from dataclasses import dataclass

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option

_MOST_ROUNDS = 1000


@dataclass(frozen=True, kw_only=True)
class AbOptions:
    max_rounds: int = option(20, "The most rounds. A shape that is still undecided then is ``noisy``.", "N")

    def __post_init__(self) -> None:
        if not isinstance(self.max_rounds, int) or not 2 <= self.max_rounds <= _MOST_ROUNDS:
            raise InputError(f"An A/B takes 2 to {_MOST_ROUNDS} rounds, not {self.max_rounds!r}.")
