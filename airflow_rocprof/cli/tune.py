"""``airflow-rocprof tune``: the tuning's DAG, once, on a private Airflow."""

import argparse
import shlex
from dataclasses import asdict
from pathlib import Path

from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.cli._private_run import add_run_arguments, checked_dag_arguments, run_dag
from airflow_rocprof.cli._profile_options import profile_arguments
from airflow_rocprof.cli._rows import print_note
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.model.tuning import OVERRIDE_VARIABLE, TUNING_FILE
from airflow_rocprof.core.planning.split import Timings
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.tuning.options import WORKLOAD, ShareOptions, TuneOptions
from airflow_rocprof.core.tuning.running import three_builds
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import RocprofError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s BENCHMARK ... --out DIR [options]"
    parser.add_argument(
        "--timings", type=Path, metavar="FILE", help="a package or a CSV that says which shapes cost the most"
    )
    add_options(parser, ShareOptions, "what is tuned")
    add_options(parser, TuneOptions, "the search and the check")
    add_run_arguments(parser, without=("workload",))
    parser.set_defaults(workload=WORKLOAD, profiler="none")
    parser.epilog = (
        "The last line is the package's path. Exits with 1 if a shape is missing, or the library ignores "
        "the file. The profiler is none by default."
    )


def main(arguments: argparse.Namespace) -> int:
    if not arguments.benchmark:
        arguments.usage_error("give a BENCHMARK")
    own_arguments = asdict(TuneOptions(**given_options(arguments, TuneOptions)))
    own_arguments |= asdict(ShareOptions(**given_options(arguments, ShareOptions)))
    three_builds(ProfileRequest(command=arguments.command, **profile_arguments(arguments)))  # Refuses early.
    dag_arguments = checked_dag_arguments(arguments)
    own_arguments["build"] = build_as_data(dag_arguments["profile_args"].pop("build", None))
    if arguments.timings:
        Timings.read(arguments.timings)  # The split would only warn of a bad file.
        dag_arguments["split_args"]["timings"] = str(arguments.timings.absolute())
    run = run_dag(arguments, "tune_dag", dag_arguments | own_arguments)
    if run.package:
        _print_answer(Path(run.package["uri"]))
    if run.error:
        raise RocprofError(run.error)
    return 0


def _print_answer(package: Path) -> None:
    manifest = read_document(Manifest, package / MANIFEST_FILE)
    for note in manifest.benchmark.notes if manifest.benchmark else ():
        print_note(note)
    if (tuning := manifest.comparison and manifest.comparison.tuning) and tuning.shapes:
        print(tuning.summary())
        if tuning.entries:
            file = shlex.quote(str(package / TUNING_FILE))
            print(f"To deploy it, best from a local disk: export {OVERRIDE_VARIABLE}={file}")
    print(package, flush=True)
