"""Find the shard results of a run in its folder."""

from collections.abc import Callable
from pathlib import Path

from airflow_rocprof.core.model.plan import PLAN_FILE, Plan
from airflow_rocprof.core.model.shard_result import RESULT_FILE
from airflow_rocprof.core.rocpd.inputs import find_databases
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.store import LOCAL, Store


def fetch_results(
    store: Store, folder: Location, plan_dir: Location | None, *, databases: bool = True
) -> list[Path]:
    """The finished shard results in ``folder``: those of the plan, or all."""
    return _fetch(store, folder, plan_dir, lambda file: databases or not file.endswith(".db"))


def results_with_databases(store: Store, folder: Location, plan_dir: Location | None) -> list[str]:
    """The locations of those that recorded something."""
    results = _fetch(store, folder, plan_dir, lambda file: file == RESULT_FILE)
    return [join(folder, result.name) for result in results if find_databases([result])]


def _fetch(
    store: Store, folder: Location, plan_dir: Location | None, only: Callable[[str], bool]
) -> list[Path]:
    if plan_dir:
        names = [shard.name for shard in read_document(Plan, store.fetch(join(plan_dir, PLAN_FILE))).shards]
    else:
        names = store.list_names(folder)
    if not store.exists(folder):
        return []
    wanted = set(names)

    def is_needed(path: str) -> bool:
        shard, _, file = path.partition("/")
        return shard in wanted and only(file)

    copy = store.fetch(folder, only=is_needed)
    return [copy / name for name in names if LOCAL.exists(copy / name / RESULT_FILE)]
