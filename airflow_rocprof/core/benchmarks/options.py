"""What a user can tell us about a list of GEMMs that the list does not say itself."""

from dataclasses import dataclass

from airflow_rocprof.core.model.datatypes import is_known_type, type_code
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option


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

    def __post_init__(self) -> None:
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


NO_OPTIONS = ReadOptions()
