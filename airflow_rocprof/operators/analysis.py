"""The tasks that make something of stored results. None needs a GPU."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseHook, BaseOperator, Context

from airflow_rocprof._airflow_compat import AirflowSkipException
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.package.tensile import LogicOptions, make_logic
from airflow_rocprof.core.profilers.rocprof_compute_analysis import Analysis, MongoTarget, analyze
from airflow_rocprof.core.ranking.rank import rank_run
from airflow_rocprof.core.ranking.roofline import RankOptions
from airflow_rocprof.core.report.history.export import export_history
from airflow_rocprof.core.report.history.trends import NoNightError, Selection
from airflow_rocprof.core.rocpd.timeline import Window, export_timeline
from airflow_rocprof.core.util.locations import Inputs, Location, flatten
from airflow_rocprof.core.util.options import make_options
from airflow_rocprof.operators._options import given_options, read_options, templated_options, with_options
from airflow_rocprof.storage.task import task_workspace
from airflow_rocprof.ui.links import ReportLink


class HistoryOperator(BaseOperator):
    """Write every night's time for each subject, with its build and its verdict.

    Returns the ``uris`` of the files, and the numbers of ``nights`` and ``subjects`` in them.

    :param history: The folder with a benchmark's packages or CSVs. (templated)
    :param out: One or several files: ``.html`` for a page, ``.db`` for SQLite. (templated)
    """

    template_fields: Sequence[str] = ("history", "out", *templated_options(Selection))
    operator_extra_links = (ReportLink(),)

    @with_options(Selection)
    def __init__(self, *, history: Location, out: Location | Sequence[Location], **kwargs: Any) -> None:
        kwargs.setdefault("multiple_outputs", True)
        super().__init__(**kwargs)
        self.history = history
        self.out = out

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            selection = make_options(Selection, given_options(self, Selection), "the history")
            try:
                trends, uris = export_history(
                    workspace, self.history, flatten(self.out), selection, workspace.settings
                )
            except NoNightError as error:
                raise AirflowSkipException(str(error)) from None
        for note in trends.notes:
            self.log.warning("%s", note)
        return {"uris": uris, "nights": len(trends.nights), "subjects": len(trends.subjects)}


class RankOperator(BaseOperator):
    """Rank a run's shapes by the time that would be won if each reached the roofline.

    Returns the first ``shapes``, with the columns of ``airflow-rocprof rank --format json``, the ``total_ns``
    and ``to_win_ns`` of all shapes, and a ``message`` that names the peaks.

    :param source: A package, or a CSV of measurements. (templated)
    :param top: How many shapes to return.
    """

    template_fields: Sequence[str] = ("source", *templated_options(RankOptions))

    @with_options(RankOptions)
    def __init__(self, *, source: Location, top: int = 20, **kwargs: Any) -> None:
        kwargs.setdefault("multiple_outputs", True)
        super().__init__(**kwargs)
        if top < 1:
            raise ValueError(f"top must be 1 or more, not {top!r}.")
        self.source = source
        self.top = top

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            options = make_options(RankOptions, given_options(self, RankOptions), "the ranking")
            ranking = rank_run(workspace, self.source, options)
        message = "\n".join((ranking.headline(), *ranking.notes))
        self.log.info("%s", message)
        return {
            "shapes": [entry.record() for entry in ranking.shapes[: self.top]],
            "total_ns": ranking.total_ns,
            "to_win_ns": ranking.to_win_ns,
            "message": message,
        }


class TimelineOperator(BaseOperator):
    """Write the kernels, copies, API calls and markers of profiles for Perfetto, and return the file's URI.

    :param inputs: Databases, folders, globs, packages or index files. (templated)
    :param out: ``FILE.json``, or ``FILE.json.gz`` to compress it. (templated)
    """

    template_fields: Sequence[str] = ("inputs", "out", *templated_options(Window))

    @with_options(Window)
    def __init__(self, *, inputs: Inputs, out: Location, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.inputs = inputs
        self.out = out

    def execute(self, context: Context) -> str:
        with task_workspace(context) as workspace:
            window = read_options(self, Window)
            return export_timeline(self.inputs, self.out, window, workspace.settings, workspace)


class RocprofComputeAnalyzeOperator(BaseOperator):
    """Run rocprof-compute's analysis on what it recorded, and return the list of outputs. It needs no GPU.

    :param source: A workload folder, or a folder that holds some, such as a shard result. (templated)
    :param out: The folder that gets one output per workload folder. Its other files stay. (templated)
    :param output_format: ``txt``, ``csv`` for a folder of tables, or ``db`` for an analysis database.
        (templated)
    :param blocks: The report's sections, such as ``["2", "12.1"]``. By default all. (templated)
    :param kernel_ids: Kernels by their number in the list of top kernels. By default all. (templated)
    :param extra_args: Further arguments of ``rocprof-compute analyze``. (templated)
    :param import_conn_id: A connection with the host, port, login and password of a MongoDB, into which the
        workloads are then imported. Only rocprof-compute 3.3 and older can do that. (templated)
    :param team: The team under which they are imported, in at most 13 characters. (templated)
    """

    template_fields: Sequence[str] = (
        "source",
        "out",
        "output_format",
        "blocks",
        "kernel_ids",
        "extra_args",
        "import_conn_id",
        "team",
    )

    def __init__(
        self,
        *,
        source: Location,
        out: Location,
        output_format: str = "txt",
        blocks: Sequence[str] = (),
        kernel_ids: Sequence[int] = (),
        extra_args: Sequence[str] = (),
        import_conn_id: str | None = None,
        team: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.out = out
        self.output_format = output_format
        self.blocks = blocks
        self.kernel_ids = kernel_ids
        self.extra_args = extra_args
        self.import_conn_id = import_conn_id
        self.team = team

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            options = {name: getattr(self, name) for name in Analysis.__struct_fields__}
            analysis = make_options(Analysis, options, "the analysis")
            target = self._import_target()
            return analyze(self.source, self.out, analysis, workspace.settings, target, workspace)

    def _import_target(self) -> MongoTarget | None:
        if not self.import_conn_id:
            return None
        connection = BaseHook.get_connection(self.import_conn_id)
        return MongoTarget(
            host=connection.host or "",
            port=connection.port,
            login=connection.login or "",
            password=connection.password or "",
            team=self.team,
        )


class TensileLogicOperator(BaseOperator):
    """Run Tensile's logic step on a package, and return the list of library logic files. It needs no GPU.

    :param package: The package of a Tensile sweep. It is not changed. (templated)
    :param out: The folder that gets a logic file for each problem type. Its other files stay. (templated)
    """

    template_fields: Sequence[str] = ("package", "out", *templated_options(LogicOptions))
    build: Any

    @with_options(LogicOptions)
    def __init__(self, *, package: Location, out: Location, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.package = package
        self.out = out
        self.build = build_as_data(self.build)

    def execute(self, context: Context) -> list[str]:
        with task_workspace(context) as workspace:
            options = read_options(self, LogicOptions)
            return make_logic(self.package, self.out, options, workspace.settings, workspace)
