"""Hold a workload's timings against the plan."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from airflow_rocprof.core.devices.model import Device
from airflow_rocprof.core.profiling.recipe import Recipe
from airflow_rocprof.core.results.measurements import Measurement, is_valid_time
from airflow_rocprof.core.shapes import Shape


def label_timings(timings: Iterable[Measurement], recipe: Recipe, device: Device) -> list[Measurement]:
    """The valid timings, with the columns that only the runner can vouch for."""
    meant = _unambiguous_shapes(recipe.planned) if recipe.workload.name == "command" else {}
    method = f"{recipe.workload.name}+{recipe.profiler.method}"
    labels = {"device_model": device.model, "method": method, "shard": recipe.name}
    rows = []
    for row in timings:
        if is_valid_time(row.ns):
            shape = meant.get(row.shape, row.shape)
            calls = recipe.planned.get(shape) or row.call_count
            rows.append(replace(row, shape=shape, call_count=calls, **labels))
    return rows


def _unambiguous_shapes(planned: Iterable[Shape]) -> dict[Shape, Shape]:
    """The planned shape that a row without a ``problem_key`` must mean, where there is only one."""
    alike: defaultdict[Shape, list[Shape]] = defaultdict(list)
    for shape in planned:
        alike[replace(shape, problem_key="")].append(shape)
    return {bare: shapes[0] for bare, shapes in alike.items() if len(shapes) == 1}
