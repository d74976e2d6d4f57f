"""The tasks that bring the shards' results together: in one database, and in a package."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context

from airflow_rocprof._airflow_compat import AirflowSkipException
from airflow_rocprof.assets import PACKAGE_ASSET
from airflow_rocprof.core import stages
from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.package.build import PackageOptions
from airflow_rocprof.core.package.files import package_name
from airflow_rocprof.core.package.publishing import RunFiles, package_run
from airflow_rocprof.core.util.locations import Inputs, Location, absolute, flatten, join
from airflow_rocprof.operators._options import read_options, templated_options, with_options
from airflow_rocprof.storage.task import failed_tasks, task_workspace
from airflow_rocprof.ui.links import ReportLink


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
    operator_extra_links = (ReportLink(),)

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
            written = stages.merge_run(
                self.out,
                workspace.settings.keeping(self.keep_env),
                inputs=self.inputs,
                results_dir=self.results_dir,
                plan_dir=self.plan_dir,
                scrub=self.scrub,
                store=workspace,
            )
        if not written:
            raise AirflowSkipException("No shard left a database.")
        return written


class PackageOperator(BaseOperator):
    """Build an ``.rpdb`` package. It succeeds for a partial one too.

    It returns ``uri``, ``name`` (the benchmark's), ``status``, ``missing_shapes`` (a count), ``verdicts``
    (counts), ``summary``, the ``outcome`` if it was judged, and ``labels`` if it has any. These are also the
    ``extra`` of an event on each Asset in ``outlets``, which is ``airflow_rocprof.assets.PACKAGE_ASSET`` by
    default.

    :param out: The package. ``.rpdb`` is added if it is missing. By default ``rocpd-DATE-TIME.rpdb``, after
        the run's time, in ``[rocprof] results_root``. (templated)
    :param inputs: Databases, folders, globs, packages, index files or shard results. (templated)
    :param results_dir: A folder of shard results, whose measurements and logs are packaged. Their databases
        are taken only when there are no ``inputs``. (templated)
    :param plan_dir: The split's folder. The package is complete only if all its shapes are in. (templated)
    :param rechecks_dir: A folder of the results of second measurements. It need not exist. (templated)
    :param verdicts: The file that ``RegressionCheckOperator`` wrote. (templated)
    :param replace: Replace a package that exists. That of an earlier try of this task is always replaced.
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
        *templated_options(PackageOptions),
    )
    operator_extra_links = (ReportLink(),)

    @with_options(PackageOptions)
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
        keep_env: str | Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("outlets", [PACKAGE_ASSET])
        kwargs.setdefault("multiple_outputs", True)
        super().__init__(**kwargs)
        self.out = out
        self.inputs = inputs
        self.results_dir = results_dir
        self.plan_dir = plan_dir
        self.rechecks_dir = rechecks_dir
        self.verdicts = verdicts
        self.replace = replace
        self.keep_env = keep_env

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            name = self.out or join(workspace.settings.results_root, ".")
            out = package_name(str(name), context["dag_run"].run_after)
            run = RunFiles(
                inputs=flatten(self.inputs),
                results_dir=self.results_dir,
                plan_dir=self.plan_dir,
                rechecks_dir=self.rechecks_dir,
                verdicts=self.verdicts,
            )
            ti = context["ti"]
            options = read_options(
                self,
                PackageOptions,
                failures=failed_tasks(context, sorted(self.get_flat_relative_ids(upstream=True))),
                settings=workspace.settings.keeping(self.keep_env),
                origin=f"{ti.dag_id}/{ti.run_id}/{ti.task_id}/{ti.map_index}",
            )
            manifest = package_run(workspace, run, out, replace=self.replace, options=options)
        self.log.info("Wrote %s. %s", out, manifest.summary())
        returned = _described(absolute(out), manifest)
        if self.do_xcom_push and not manifest.labels:  # So that ``output["labels"]`` always resolves.
            context["ti"].xcom_push("labels", {})
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra = returned
        return returned


def _described(uri: str, manifest: Manifest) -> dict[str, Any]:
    optional = {"outcome": manifest.outcome, "labels": manifest.labels}
    return {
        "uri": uri,
        "name": manifest.benchmark.name if manifest.benchmark else None,
        "status": manifest.status,
        "missing_shapes": len(manifest.missing),
        "verdicts": manifest.comparison.counts() if manifest.comparison else {},
        "summary": manifest.summary(),
        **{name: value for name, value in optional.items() if value},
    }
