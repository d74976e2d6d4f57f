"""Read Tensile's result CSVs, and tell which planned shape each row belongs to."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.benchmarks.tensile.config import Group, Size
from airflow_rocprof.core.model.measurements import is_valid_time
from airflow_rocprof.core.model.problem_key import ShapeDetails
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.grouping import grouped

_NOT_A_KERNEL = re.compile(r"GFlops(PerCU)?|Size[I-Z]|LD[A-E]|Total\w+|TilesPerCu|Winner\w+|")
_FAILED_VALIDATION = -1
_WINNER_COLUMN = 10


@dataclass(frozen=True)
class Row:
    index: int
    """The client's number for the problem. Repeats share one."""
    sizes: tuple[int, ...]
    leading: dict[str, int]
    """The leading dimensions of the matrices ``a`` to ``d``, where the file has them."""
    work: float
    """Divided by a speed, this gives nanoseconds."""
    kernels: Sequence[str]
    speeds: Sequence[float]

    def failed(self) -> set[str]:
        return {
            self.kernels[column] for column, speed in enumerate(self.speeds) if speed == _FAILED_VALIDATION
        }

    def times(self) -> dict[str, float]:
        """The valid ones, by kernel."""
        pairs = zip(self.kernels, self.speeds, strict=True)
        return {kernel: ns for kernel, speed in pairs if speed > 0 and is_valid_time(ns := self.work / speed)}


def read_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = _cells(file.readline())
        columns = [column for column, name in enumerate(header) if not _NOT_A_KERNEL.fullmatch(name)]
        kernels = [header[column] for column in columns]
        for number, line in enumerate(file, start=2):
            cells = _cells(line)
            was_cut = len(cells) < len(header) and not line.endswith("\n")
            if was_cut or not line.strip():
                continue
            cells += [""] * (len(header) - len(cells))
            speeds = array("d", (_number(cells[column]) for column in columns))
            try:
                yield _row(dict(zip(header, cells, strict=False)), int(cells[0]), kernels, speeds)
            except (KeyError, ValueError) as error:
                raise RocprofError(
                    f"{path.name}, line {number}, is not a row of results: {error}."
                ) from error


def stem_for_logic(stem: str, table: Path) -> str:
    """The logic step reads a winner file by fixed columns, which fit four sizes only."""
    with table.open(encoding="utf-8-sig", errors="replace") as file:
        fits = _cells(file.readline())[_WINNER_COLUMN : _WINNER_COLUMN + 1] == ["WinnerGFlops"]
    return stem if fits else stem.replace("_CSVWinner", "")


def fastest(rows: Sequence[Row]) -> tuple[str, list[float]] | None:
    """Of one size's rows: the fastest kernel that is valid in all, and its time in each repeat."""
    failed = set().union(*(row.failed() for row in rows))
    times = (
        (ns, kernel, row.index) for row in rows for kernel, ns in row.times().items() if kernel not in failed
    )
    if not (best := min(times, default=None)):
        return None
    _, kernel, index = best
    repeats = (row.times().get(kernel) for row in rows if row.index == index)
    return kernel, [ns for ns in repeats if ns]


def _row(named: dict[str, str], index: int, kernels: Sequence[str], speeds: Sequence[float]) -> Row:
    if "GFlopsPerCU" in named:
        work = 1e3 * _number(named.get("WinnerTimeUS", "")) * _number(named.get("WinnerGFlops", ""))
    else:
        work = float(named["TotalFlops"])
    sizes = tuple(int(cell) for name, cell in named.items() if re.fullmatch("Size[I-Z]", name))
    leading = {matrix: int(cell) for matrix in "abcd" if (cell := named.get(f"LD{matrix.upper()}"))}
    return Row(index, sizes, leading, work, kernels, speeds)


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split(",")]


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def rows_by_shape(group: Group, rows: Iterable[Row]) -> dict[Shape, list[Row]]:
    """Tensile runs ranges before other entries, and the whole list again for each bias and activation."""
    sizes = sorted(group.sizes, key=lambda size: group.entries[size.entry].kind != "Range")
    if group.kind.rank is None or not all(size.values for size in sizes):
        # A convolution's row has dimensions that its entry does not show.
        pairs = [(sizes[row.index % len(sizes)].shape, row) for row in rows]
    else:
        pairs = _match_dimensions(sizes, group.kind.rank, rows)
    found = grouped(pairs)
    if group.is_one_launch and list(found) == [sizes[0].shape]:
        # All sizes are one launch, which is listed under the first.
        return {size.shape: found[sizes[0].shape] for size in sizes}
    return found


def _match_dimensions(sizes: list[Size], rank: int, rows: Iterable[Row]) -> list[tuple[Shape, Row]]:
    by_dimensions = grouped((size.values[:rank], size.shape) for size in sizes)
    turns: Counter[tuple[Shape, ...]] = Counter()
    by_index: dict[tuple[int, tuple[int, ...]], Shape] = {}
    pairs = []
    for row in rows:
        if not (candidates := by_dimensions.get(row.sizes)):
            continue
        if (row.index, row.sizes) not in by_index:
            # Sizes that differ only in what no column shows, such as batch strides, take turns.
            alike = tuple(_with_leading(candidates, row.leading) or candidates)
            by_index[row.index, row.sizes] = alike[turns[alike] % len(alike)]
            turns[alike] += 1
        pairs.append((by_index[row.index, row.sizes], row))
    return pairs


def _with_leading(shapes: list[Shape], leading: dict[str, int]) -> list[Shape]:
    return [shape for shape in shapes if leading.items() <= ShapeDetails.of(shape).leading.items()]
