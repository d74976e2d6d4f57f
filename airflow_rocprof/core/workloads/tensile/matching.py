"""Which planned shape each row of a group's results belongs to."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from airflow_rocprof.core.benchmarks.tensile.config import Group, Size
from airflow_rocprof.core.model.problem_key import ShapeDetails
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.workloads.tensile.results import Row


def rows_by_shape(group: Group, rows: Iterable[Row]) -> dict[Shape, list[Row]]:
    """Tensile runs ranges before other entries, and the whole list again for each bias and activation."""
    sizes = sorted(group.sizes, key=lambda size: group.entries[size.entry].kind != "Range")
    if group.kind.rank is None or not all(size.values for size in sizes):
        # A convolution's row has dimensions that its entry does not show.
        pairs = [(sizes[row.index % len(sizes)].shape, row) for row in rows]
    else:
        pairs = _match_dimensions(sizes, group.kind.rank, rows)
    found = defaultdict(list)
    for shape, row in pairs:
        found[shape].append(row)
    if group.is_one_launch and list(found) == [sizes[0].shape]:
        # All sizes are one launch, which is listed under the first.
        return {size.shape: found[sizes[0].shape] for size in sizes}
    return found


def _match_dimensions(sizes: list[Size], rank: int, rows: Iterable[Row]) -> list[tuple[Shape, Row]]:
    by_dimensions = defaultdict(list)
    for size in sizes:
        by_dimensions[size.values[:rank]].append(size.shape)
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
