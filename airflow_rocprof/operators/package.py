from collections.abc import Sequence
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context

from airflow_rocprof import _storage as storage
from airflow_rocprof._storage import Inputs, Location, Workspace, flatten
from airflow_rocprof._task import task_workspace
from airflow_rocprof.assets import PACKAGE_ASSET
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.manifest import Manifest
from airflow_rocprof.core.results.package import PackageOptions, build_package, package_name
from airflow_rocprof.core.results.verdicts import Comparison
from airflow_rocprof.operators._package_store import check_not_searched, local_twin, upload
from airflow_rocprof.ui.links import ReportLink


class PackageOperator(BaseOperator):
    """Build an ``.rpdb`` package. It succeeds for a partial one too.

    It returns ``uri``, ``name`` (the benchmark's), ``status``, ``missing_shapes`` (a count), ``verdicts``
    (counts) and ``summary``. These are also the ``extra`` of an event on each Asset in ``outlets``, which is
    ``airflow_rocprof.assets.PACKAGE_ASSET`` by default.

    :param out: The package. ``.rpdb`` is added if it is missing. By default ``rocpd-DATE-TIME.rpdb``, after
        the run's time, in ``[rocprof] results_root``. (templated)
    :param inputs: Databases, folders, globs, packages, index files or shard results. (templated)
    :param results_dir: A folder of shard results, whose measurements and logs are packaged. Their databases
        are taken only when there are no ``inputs``. (templated)
    :param plan_dir: The split's folder. The package is complete only if all its shapes are in. (templated)
    :param rechecks_dir: A folder of the results of second measurements. It need not exist. (templated)
    :param verdicts: The file that ``RegressionCheckOperator`` wrote. (templated)
    :param replace: Replace a package that exists. That of an earlier try of this task is always replaced.
    :param move: Remove ``inputs``, which must be local, once the package is verified.
    :param index_only: List the databases where they are, unmerged and unscrubbed. All must be local.
    :param max_databases: Merge down to this many databases, from 1 to 8.
    :param scrub: Remove the environment variables that are not on the allow-list.
    :param keep_env: Names or glob patterns of variables to keep, besides ``[rocprof] keep_env``. (templated)
    """

    template_fields: Sequence[str] = (
        "out",
        "inputs",
        "results_dir",
        "plan_dir",
        "rechecks_dir",
        "verdicts",
        "keep_env",
    )
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        out: Location | None = None,
        inputs: Inputs = None,
        results_dir: Location | None = None,
        plan_dir: Location | None = None,
        rechecks_dir: Location | None = None,
        verdicts: Location | None = None,
        replace: bool = False,
        move: bool = False,
        index_only: bool = False,
        max_databases: int = 1,
        scrub: bool = True,
        keep_env: str | Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("outlets", [PACKAGE_ASSET])
        super().__init__(**kwargs)
        self.out = out
        self.inputs = inputs
        self.results_dir = results_dir
        self.plan_dir = plan_dir
        self.rechecks_dir = rechecks_dir
        self.verdicts = verdicts
        self.replace = replace
        self.move = move
        self.index_only = index_only
        self.max_databases = max_databases
        self.scrub = scrub
        self.keep_env = keep_env

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            name = self.out or storage.join(workspace.settings.results_root, ".")
            out = package_name(str(name), context["dag_run"].run_after)
            manifest = self._build(workspace, out, self._options(workspace, context))
        self.log.info("Wrote %s. %s", out, manifest.summary())
        outcome: dict[str, Any] = {
            "uri": storage.absolute(out),
            "name": manifest.benchmark.name if manifest.benchmark else None,
            "status": manifest.status,
            "missing_shapes": len(manifest.missing),
            "verdicts": manifest.comparison.counts() if manifest.comparison else {},
            "summary": manifest.summary(),
        }
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra = outcome
        return outcome

    def _options(self, workspace: Workspace, context: Context) -> PackageOptions:
        ti = context["ti"]
        return PackageOptions(
            move=self.move,
            index_only=self.index_only,
            max_databases=self.max_databases,
            scrub=self.scrub,
            settings=workspace.settings.keeping(self.keep_env),
            origin=f"{ti.dag_id}/{ti.run_id}/{ti.task_id}/{ti.map_index}",
        )

    def _build(self, workspace: Workspace, out: str, options: PackageOptions) -> Manifest:
        inputs = flatten(self.inputs)
        self._check_locations(inputs, out)
        results, rechecks = [], []
        if self.results_dir:
            results = workspace.fetch_results(self.results_dir, self.plan_dir, databases=not inputs)
        if self.rechecks_dir:
            rechecks = workspace.fetch_results(self.rechecks_dir, None, databases=False)
        with local_twin(workspace, out, whole=self.move) as twin:
            check_not_searched(inputs, out, twin, options.origin)
            _, manifest = build_package(
                workspace.fetch_inputs(inputs),
                twin,
                shard_results=results,
                plan_dir=workspace.fetch(self.plan_dir) if self.plan_dir else None,
                rechecks=rechecks,
                comparison=read_document(Comparison, workspace.fetch(self.verdicts))
                if self.verdicts
                else None,
                replace=self.replace,
                options=options,
                publish=lambda package: upload(workspace, package, out, verify=self.move),
            )
        return manifest

    def _check_locations(self, inputs: list[Location], out: str) -> None:
        """What ``core`` cannot check, because it sees only copies of what lies in a store."""
        needed_local = inputs if self.move else []
        if self.index_only:
            needed_local = [out, *(inputs or filter(None, [self.results_dir]))]
        for location in needed_local:
            if not storage.local_path(location):
                option = "move" if self.move else "index_only"
                raise InputError(f"{option} needs local paths, and {location} is in an object store.")
        for location in filter(
            None, (*inputs, self.results_dir, self.plan_dir, self.rechecks_dir, self.verdicts)
        ):
            if f"{location}/".startswith(f"{out}/"):
                raise InputError(f"The output {out} is or holds the input {location}. Choose another output.")
