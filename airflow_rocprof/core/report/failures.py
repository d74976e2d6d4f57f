"""What went wrong in a run, with each cause said once."""

from collections import defaultdict
from collections.abc import Iterable

from airflow_rocprof.core.model.manifest import Manifest, TaskFailure
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.shard_result import MissingShape


def tasks_by_cause(failures: Iterable[TaskFailure]) -> dict[str, list[str]]:
    tasks = defaultdict(list)
    for failure in failures:
        tasks[failure.cause or "The cause is in the task's log."].append(failure.task)
    return dict(tasks)


def beyond_shards(manifest: Manifest) -> list[TaskFailure]:
    """The failed tasks whose cause is not that of a shard's result, which the report shows with its log."""
    told = tuple(
        f"Shard {record.name} failed" for record in manifest.shards if record.result and record.failed
    )
    return [failure for failure in manifest.failures if not failure.cause.startswith(told)]


def shapes_by_reason(missing: Iterable[MissingShape]) -> dict[tuple[str, str], list[Shape]]:
    """By shard and reason."""
    shapes = defaultdict(list)
    for entry in missing:
        shapes[entry.shard, entry.reason].append(entry.shape)
    return dict(shapes)
