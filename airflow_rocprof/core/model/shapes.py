"""The identity of one piece of work, which plans, measurements and verdicts share."""

import msgspec


class Shape(msgspec.Struct, frozen=True, order=True, gc=False):
    """One GEMM. Two timings are comparable only when all of these fields agree."""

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

    def __str__(self) -> str:
        label = f"{self.data_type} {self.layout} m={self.m} n={self.n} batch={self.batch} k={self.k}"
        return f"{label} [{self.problem_key}]" if self.problem_key else label
