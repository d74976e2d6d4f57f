from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from airflow_rocprof import _storage as storage
from airflow_rocprof._storage import Inputs, Location, Workspace, flatten
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.rocpd.inputs import find_databases
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.outputs import is_marked, place_of
from airflow_rocprof.core.rocpd.sqlite import HEADER_BYTES


class RpdbMergeOperator(BaseOperator):
    """Merge rocpd databases, and return the list of files written.

    :param out: The merged database, ``FILE.db``. Above 256 partitions, ``FILE_00.db``, ``FILE_01.db`` and
        so on take its place. What an earlier try left is replaced. (templated)
    :param inputs: Databases, folders, globs, packages or index files. (templated)
    :param results_dir: A folder of shard results. The task is skipped if none has a database, and there
        are no ``inputs``. (templated)
    :param plan_dir: The split's folder. Only the results of its shards are taken. (templated)
    :param scrub: Remove the environment variables that are not on the allow-list.
    :param keep_env: Names or glob patterns of variables to keep, besides ``[rocprof] keep_env``. (templated)
    """

    template_fields: Sequence[str] = ("out", "inputs", "results_dir", "plan_dir", "keep_env")

    def __init__(
        self,
        *,
        out: Location,
        inputs: Inputs = None,
        results_dir: Location | None = None,
        plan_dir: Location | None = None,
        scrub: bool = True,
        keep_env: str | Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.out = out
        self.inputs = inputs
        self.results_dir = results_dir
        self.plan_dir = plan_dir
        self.scrub = scrub
        self.keep_env = keep_env

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            inputs = self._fetch(workspace)
            settings = workspace.settings.keeping(self.keep_env)
            written = merge(inputs, workspace.draft(self.out), settings=settings, scrub=self.scrub)
            if storage.local_path(self.out):
                return [str(file.absolute()) for file in written]
            return self._upload(workspace, written)

    def _fetch(self, workspace: Workspace) -> list[Path]:
        inputs = workspace.fetch_inputs(self.inputs)
        if self.results_dir:
            inputs += find_databases(workspace.fetch_results(self.results_dir, self.plan_dir))
            if not inputs:
                raise AirflowSkipException("No shard left a database.")
        if not inputs:
            raise InputError("There is nothing to merge: give inputs or results_dir.")
        return inputs

    def _upload(self, workspace: Workspace, written: list[Path]) -> list[str]:
        """``merge`` saw only copies, so it has neither protected the inputs nor removed stale files."""
        folder, out_name = storage.parent_of(self.out), storage.name_of(self.out)
        targets = {storage.join(folder, file.name): file for file in written}
        names = [name for name in storage.list_names(folder) if place_of(name, out_name) is not None]
        present = [storage.join(folder, name) for name in names]
        earlier = {uri for uri in present if is_marked(_header(uri), storage.name_of(uri), out_name)}
        for uri in present:
            if (uri in targets or uri in earlier) and self._is_input(uri, named_only=uri in earlier):
                raise InputError(f"The output {uri} is also an input. Choose another name.")
        uris = [workspace.publish(file, uri) for uri, file in targets.items()]
        for uri in earlier - targets.keys():
            storage.remove(uri)
        return uris

    def _is_input(self, uri: str, *, named_only: bool) -> bool:
        given = [str(location).rstrip("/") for location in flatten([self.inputs, self.results_dir or None])]
        if uri in given or named_only:
            return uri in given
        return any(uri.startswith(f"{place}/") or fnmatchcase(uri, place) for place in given)


def _header(uri: str) -> bytes:
    store, key = storage.open_store(uri)
    return bytes(store.cat_file(key, start=0, end=HEADER_BYTES))
