"""The identity of one piece of work, which plans, measurements and verdicts share."""

from typing import Any, Literal, Self

import msgspec

Subjects = Literal["shapes", "kernels"]
"""What the timings of a comparison are of."""

GEMM_FIELDS = ("data_type", "transpose_a", "transpose_b", "m", "n", "batch", "k", "problem_key")


class KernelLaunch(msgspec.Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """A kernel of any application, with the size at which it was launched."""

    name: str
    grid: str
    workgroup: str
    """Both in work-items, such as ``256x1x1``."""
    command: str = ""
    """Which of an application's named commands launched it."""

    def __str__(self) -> str:
        label = f"{self.name} grid={self.grid} workgroup={self.workgroup}"
        return f"{label} command={self.command}" if self.command else label


class Shape(msgspec.Struct, frozen=True, order=True, gc=False):
    """One GEMM, or else one kernel. Two timings are comparable only when all of these fields agree."""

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
    launch: KernelLaunch | msgspec.UnsetType = msgspec.UNSET
    """Set for a kernel. The other fields then mean nothing."""

    @classmethod
    def of_kernel(cls, launch: KernelLaunch) -> Self:
        return cls("kernel", 0, 0, 0, 0, 0, 0, launch=launch)

    def columns(self) -> dict[str, Any]:
        """What names it in a row of CSV or JSON."""
        if not (launch := self.launch):
            return {name: getattr(self, name) for name in GEMM_FIELDS}
        sizes = {"grid": launch.grid, "workgroup": launch.workgroup}
        return {"kernel": launch.name, **sizes, "command": launch.command}

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.batch * self.k

    @property
    def layout(self) -> str:
        return "NT"[self.transpose_a] + "NT"[self.transpose_b]

    def __str__(self) -> str:
        if self.launch:
            return str(self.launch)
        label = f"{self.data_type} {self.layout} m={self.m} n={self.n} batch={self.batch} k={self.k}"
        return f"{label} [{self.problem_key}]" if self.problem_key else label
