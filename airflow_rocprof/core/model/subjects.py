"""What a timing is of: a GEMM's shape, or a kernel."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from airflow_rocprof.core.model.datatypes import is_known_type, type_code, type_name
from airflow_rocprof.core.util.csv_table import RowError

Subjects = Literal["shapes", "kernels"]
"""What the timings of a comparison are of."""
_TYPE_IN_KEY = re.compile(r"(?<=_type=)\w+|(?<=_type[AB]=)\w+")


MAX_DIMENSION = 2**63 - 1

_TRANSPOSES = dict.fromkeys(("n", "0", "false", "no"), 0) | dict.fromkeys(("t", "c", "1", "true", "yes"), 1)
# hipBLASLt's ways to compute in f32 on inputs that it first narrows.
_FAST_COMPUTE_TYPE = re.compile(r"f32_(?:fast_)?b?f(?:8|16)\w*_r")


class Subject:
    """Two timings are comparable only when their subjects are equal. ``str`` is how people read one."""

    __slots__ = ()

    def columns(self) -> dict[str, Any]:
        """What names it in a row of CSV or JSON."""
        raise NotImplementedError

    @property
    def long_part(self) -> str:
        """The part of its text that may run to hundreds of characters."""
        raise NotImplementedError

    def text(self, long_part: str) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.text(self.long_part)

    def coded(self) -> str:
        """Its text with the types as files hold them."""
        return str(self)

    def is_named_by(self, text: str) -> bool:
        """Whether it has all the words of ``text``, such as ``bf16 m=4096``."""
        wanted = _words(text)
        return bool(wanted) and wanted <= _words(f"{self} {self.coded()}")

    def stored(self) -> Any:
        return self

    @staticmethod
    def from_stored(fields: Any) -> "Subject":
        if isinstance(fields, dict) and "launch" in fields:
            return msgspec.convert(fields["launch"], Kernel)
        return msgspec.convert(fields, Shape)


class Shape(Subject, msgspec.Struct, frozen=True, order=True, gc=False):
    """One GEMM."""

    data_type: str
    """Tensile's type code, in lower case."""
    transpose_a: int
    transpose_b: int
    m: int
    n: int
    batch: int
    k: int
    problem_key: str = ""
    """Whatever else sets the problem apart: other types, strides, bias, activation. Empty when plain."""

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.batch * self.k

    @property
    def layout(self) -> str:
        return "NT"[self.transpose_a] + "NT"[self.transpose_b]

    @property
    def long_part(self) -> str:
        """The ``problem_key`` with its types as people write them."""
        return _TYPE_IN_KEY.sub(lambda code: type_name(code[0]), self.problem_key)

    def columns(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def coded(self) -> str:
        return self._text(self.data_type, self.problem_key)

    def text(self, long_part: str) -> str:
        return self._text(type_name(self.data_type), long_part)

    def _text(self, data_type: str, problem: str) -> str:
        sizes = f"{data_type} {self.layout} m={self.m} n={self.n} batch={self.batch} k={self.k}"
        return f"{sizes} [{problem}]" if problem else sizes


class Kernel(Subject, msgspec.Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """A kernel of any application, with the size at which it was launched."""

    name: str
    grid: str
    workgroup: str
    """Both in work-items, such as ``256x1x1``."""
    command: str = ""
    """Which of an application's named commands launched it."""

    def columns(self) -> dict[str, Any]:
        return {"kernel": self.name, "grid": self.grid, "workgroup": self.workgroup, "command": self.command}

    def stored(self) -> Any:
        """Verdicts store every subject as a shape, so a kernel is one of zeros with a ``launch``."""
        return Shape("kernel", 0, 0, 0, 0, 0, 0).columns() | {"launch": self}

    @property
    def long_part(self) -> str:
        return self.name

    def text(self, long_part: str) -> str:
        text = f"{long_part} grid={self.grid} workgroup={self.workgroup}"
        return f"{text} command={self.command}" if self.command else text


def command_of(subject: Subject) -> str:
    return subject.command if isinstance(subject, Kernel) else ""


def known_type(name: object) -> str:
    """The code of a type that can be timed."""
    if not is_known_type(code := type_code(name)) and not _FAST_COMPUTE_TYPE.fullmatch(code):
        raise RowError(f"a type must be a name such as f32, bf16, f16_r or f8_r, not {reprlib.repr(name)}.")
    return code


def whole_number(fields: Mapping[str, Any], name: str, default: int | None = None, least: int = 0) -> int:
    value = fields.get(name)
    if value is None:
        if default is None:
            raise RowError(f"{name} is missing.")
        return default
    if type(value) is not int or not least <= value <= MAX_DIMENSION:
        raise RowError(f"{name} must be a whole number, {least} or more, not {reprlib.repr(value)}.")
    return value


def transposed(fields: Mapping[str, Any], name: str) -> int:
    value = fields.get(name, "N")
    if (flag := _TRANSPOSES.get(str(value).lower())) is None:
        raise RowError(
            f"{name} must be {'0 or 1' if type(value) is int else 'N or T'}, not {reprlib.repr(value)}."
        )
    return flag


def shape_of_row(values: Mapping[str, Any], *, least: int) -> Shape:
    """From the values of a row's columns, which have the names of the shape's fields. It has no key yet."""
    return Shape(
        type_code(values.get("data_type", "s")),
        transposed(values, "transpose_a"),
        transposed(values, "transpose_b"),
        m=whole_number(values, "m", least=least),
        n=whole_number(values, "n", least=least),
        batch=whole_number(values, "batch", 1, least=least),
        k=whole_number(values, "k", least=least),
    )


def _words(text: str) -> set[str]:
    """The brackets of a C++ name part words too, so that a kernel's function names it."""
    return set(re.findall(r"[^\s,:\[\]<>()]+", re.sub(r"\s*=\s*", "=", text.lower())))


def with_label(name: object, label: str) -> str:
    return f"{name} [{label}]" if label else str(name)
