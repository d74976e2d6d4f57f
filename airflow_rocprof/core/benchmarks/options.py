"""What the user can tell us about a list of GEMMs."""

import re
from dataclasses import dataclass

from airflow_rocprof.core.model.datatypes import is_known_type, type_code
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import COUNT, option


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    data_type: str | None = option(
        None,
        "The type of the GEMMs in a list that names none, such as ``bf16``.",
        "TYPE",
        flags=("--type", "--data-type"),
        templated=True,
    )
    transposes: str | None = option(
        None, "The transposes of the GEMMs in a list that names none.", "NN|NT|TN|TT", templated=True
    )
    columns: str | None = option(
        None, "The columns of a CSV without a header, such as ``m,n,k,batch``.", "NAME,..", templated=True
    )
    rows: str | None = option(
        None,
        "Whether a CSV's rows are ``linear`` layers (M tokens, N outputs, K inputs) or column-major ``blas`` "
        "calls. By default ``linear`` for aiter's files alone.",
        "linear|blas",
        templated=True,
    )
    tp: int | None = option(
        None, "For a model's config: the ranks of tensor parallelism. By default 1.", COUNT, templated=True
    )
    tokens: str | int | tuple[int, ...] | None = option(
        None,
        "For a model's config: the tokens in a step. By default twelve sizes, for decode and prefill.",
        "N,N,..",
        templated=True,
    )

    def __post_init__(self) -> None:
        token_counts(self.tokens)
        if self.tp is not None and not _is_count(self.tp):
            raise InputError(f"tp must be a whole number above 0, not {self.tp!r}.")
        if self.data_type and not is_known_type(type_code(self.data_type)):
            raise InputError(f"data_type must be a type such as f32, bf16 or f8_r, not {self.data_type!r}.")
        if self.transposes and str(self.transposes).upper() not in ("NN", "NT", "TN", "TT"):
            raise InputError(f"transposes must be NN, NT, TN or TT, not {self.transposes!r}.")
        if self.columns and not isinstance(self.columns, str):
            raise InputError(f"columns must be one text, such as 'm,n,k,batch', not {self.columns!r}.")
        if self.rows and self.rows not in ("linear", "blas"):
            raise InputError(f"rows must be linear or blas, not {self.rows!r}.")
        if self.rows == "linear" and self.transposes:
            raise InputError("A linear layer is always TN. Leave out transposes, or rows.")


def token_counts(tokens: object) -> list[int]:
    """Each once. Empty for None."""
    words = tokens if isinstance(tokens, list | tuple) else [] if tokens is None else str(tokens).split(",")
    if not all(map(_is_count, words)):
        raise InputError(f"tokens must be whole numbers above 0, such as 1,32,2048, not {tokens!r}.")
    return list(dict.fromkeys(map(int, words)))


def _is_count(word: object) -> bool:
    return bool(re.fullmatch(r"\s*[1-9][0-9]{0,8}\s*", str(word)))


NO_OPTIONS = ReadOptions()
