"""``run``, ``ab``, ``tune`` and ``bisect``: the commands that measure and answer a question."""

import argparse
import logging
import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from airflow_rocprof.cli._arguments import (
    ONE_DEVICE_OPTIONS,
    add_options,
    add_profile_options,
    add_subjects,
    given_options,
    read_options,
    read_settings,
)
from airflow_rocprof.cli._progress import watching
from airflow_rocprof.cli._verdicts import (
    EXIT_STATUSES,
    add_verdict_format,
    failure_of,
    print_comparison,
    print_costliest,
)
from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.bisection.bisector import BisectOptions, Bisector
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import read_build
from airflow_rocprof.core.model.comparisons import TuningResult
from airflow_rocprof.core.model.manifest import read_manifest
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.placement import LocalPool, Placement
from airflow_rocprof.core.questions import RunRequest, run_ab, run_night, run_tuning
from airflow_rocprof.core.runs.run import open_run, open_timings
from airflow_rocprof.core.slurm.array import SlurmCluster
from airflow_rocprof.core.tuning.sharing import ShareOptions
from airflow_rocprof.core.tuning.stages import TuneOptions
from airflow_rocprof.core.tuning.tuners import TUNERS
from airflow_rocprof.core.util.documents import encode_document
from airflow_rocprof.core.util.options import LABELS, positive_int
from airflow_rocprof.core.util.store import LOCAL
from airflow_rocprof.core.util.terminal import printable_line

log = logging.getLogger(__name__)


def _add_run_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """``without`` names options of ``ProfileRequest`` that the command does not take."""
    parser.epilog = (
        "A COMMAND after -- is a workload of your own, with {shard} and {out} filled in. "
        "With no BENCHMARK it is any application, whose kernels are judged."
    )
    parser.set_defaults(command=[])
    parser.add_argument(
        "benchmark",
        type=Path,
        nargs="*",
        metavar="BENCHMARK",
        help="a model's config.json, a Tensile config, or lists of GEMMs such as logs, CSVs and traces",
    )
    parser.add_argument(
        "--out", type=_folder, required=True, metavar="DIR", help="keeps the packages, run by run"
    )
    parser.add_argument("--devices", default="auto", help="auto (every usable AMD GPU), cpu, or such as 0,2")
    parser.add_argument(
        "--name", help="the benchmark's name in DIR (default: the stem of its file or program)"
    )
    parser.add_argument("--shards", type=positive_int, metavar="N", help="default: one per device")
    parser.add_argument(
        "--slurm",
        action="append",
        metavar="KEY=VALUE",
        help="run the shards as Slurm jobs, with this option of sbatch, such as partition=mi300x",
    )
    add_profile_options(parser, (*ONE_DEVICE_OPTIONS, *without), more_settings=["retention_days"])


def _folder(text: str) -> Path:
    if "://" in text:
        raise argparse.ArgumentTypeError(f"{text} is a URI, and this takes a local folder")
    return Path(text)


def _read_run(arguments: argparse.Namespace) -> tuple[RunRequest, Placement]:
    if not (arguments.benchmark or arguments.command):
        arguments.usage_error("give a BENCHMARK, or a COMMAND after --")
    if arguments.shards and not arguments.benchmark:
        arguments.usage_error("--shards needs a BENCHMARK")
    settings, reading = read_settings(arguments), given_options(arguments, ReadOptions)
    given = given_options(arguments, ProfileRequest)
    profile = ProfileRequest(
        command=arguments.command,
        # The paths in a command that the user typed start where the user stands.
        cwd=Path.cwd() if arguments.command else None,
        devices=arguments.devices,
        **{name: value for name, value in given.items() if name not in reading},
    )
    request = RunRequest(
        benchmark=arguments.benchmark,
        results_root=arguments.out,
        profile=profile,
        settings=settings,
        reading=ReadOptions(**reading),
        name=arguments.name or (None if arguments.benchmark else Path(arguments.command[0]).stem),
        shards=arguments.shards,
    )
    if arguments.slurm:
        options = LABELS.finish(arguments.slurm, "--slurm")
        return request, SlurmCluster(options, settings, arguments.shards or settings.device_count)
    return request, LocalPool(arguments.devices, settings, lambda: watching(verbose=arguments.verbose))


def _add_judging(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    add_subjects(parser)
    add_options(parser, Criteria, "what counts as a change", without)
    parser.add_argument(
        "--on-regression",
        choices=("fail", "warn"),
        default="fail",
        help="with warn, a run that is slower or undecided exits with 0 (default: fail)",
    )
    parser.epilog = f"{parser.epilog} {EXIT_STATUSES}"


def configure_run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [BENCHMARK ...] --out DIR [options] [-- COMMAND ...]"
    _add_run_arguments(parser)
    _add_judging(parser)
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="BUILD.yaml",
        help="a good build, against which suspects are measured again to tell a slower machine",
    )


def do_run(arguments: argparse.Namespace) -> int:
    if arguments.reference and not arguments.benchmark:
        arguments.usage_error("--reference needs a BENCHMARK. For an application, use `ab`")
    reference = read_build(arguments.reference) if arguments.reference else None
    run = run_night(
        *_read_run(arguments),
        criteria=read_options(arguments, Criteria),
        reference=reference,
        of=arguments.of,
        warn_only=arguments.on_regression == "warn",
    )
    if run.package:
        print_costliest(list(open_run(LOCAL, run.package).timings.values()))
        if run.comparison and run.status.passed:
            print(run.comparison.message())
        print(run.package, flush=True)
    run.status.raise_unless_passed()
    return 0


def configure_ab(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [BENCHMARK ...] --a BUILD.yaml --b BUILD.yaml --out DIR [options] [-- COMMAND ...]"
    )
    for flag, role in (("--a", "the build to compare with"), ("--b", "the build under test")):
        parser.add_argument(flag, type=Path, required=True, metavar="BUILD.yaml", help=role)
    add_verdict_format(parser)
    add_options(parser, AbOptions, "how long it tries")
    _add_run_arguments(parser, without=("build",))
    _add_judging(parser, without=("window",))


def do_ab(arguments: argparse.Namespace) -> int:
    run = run_ab(
        *_read_run(arguments),
        read_build(arguments.a),
        read_build(arguments.b),
        criteria=read_options(arguments, Criteria),
        options=read_options(arguments, AbOptions),
        of=arguments.of,
        warn_only=arguments.on_regression == "warn",
    )
    if run.comparison:
        print_comparison(run.comparison, arguments.format)
    if run.package:
        print(run.package, file=sys.stdout if arguments.format == "table" else sys.stderr, flush=True)
    run.status.raise_unless_passed(failure_of)  # The verdicts have just been printed.
    return 0


def configure_tune(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s BENCHMARK ... --out DIR [options]"
    parser.add_argument(
        "--timings", type=Path, metavar="FILE", help="a package or a CSV that says which shapes cost the most"
    )
    add_options(parser, ShareOptions, "what is tuned")
    add_options(parser, TuneOptions, "the search and the check", without=("tuner",))
    _add_run_arguments(parser, without=("workload", "gpus"))
    parser.set_defaults(profiler="none")
    parser.epilog = (
        "The last line is the package's path. Exits with 1 if a shape is missing, or the library ignores "
        "the file, and with 3 if another process used a GPU. The profiler is none by default."
    )


def do_tune(arguments: argparse.Namespace) -> int:
    if not arguments.benchmark:
        arguments.usage_error("give a BENCHMARK")
    if arguments.timings:
        open_timings(arguments.timings)  # The split would only warn of a bad file.
    run = run_tuning(
        *_read_run(arguments),
        options=read_options(arguments, TuneOptions),
        share=read_options(arguments, ShareOptions),
        timings=arguments.timings,
    )
    if run.package:
        _print_tuning(Path(run.package))
    run.status.raise_unless_passed()
    return 0


def _print_tuning(package: Path) -> None:
    manifest = read_manifest(package)
    for note in manifest.benchmark.notes if manifest.benchmark else ():
        log.warning("%s", printable_line(note))
    if isinstance(manifest.comparison, TuningResult) and (tuning := manifest.comparison.tuning).shapes:
        print(tuning.summary())
        if tuning.entries:
            tuner = TUNERS[tuning.tuner]
            print("To deploy it:", *tuner.deploy_commands(str(package / tuning.file)), sep="\n  ")
            print(printable_line(tuner.deploy_advice(tuning)))
    print(package, flush=True)


def configure_bisect(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s BENCHMARK ... --builds FILE ... --out DIR [options] [-- COMMAND ...]"
    parser.epilog = (
        "Exits with 1 if it found no first slow build. A COMMAND after -- is a workload of your own."
    )
    parser.set_defaults(command=[])
    parser.add_argument(
        "benchmark",
        nargs="+",
        metavar="BENCHMARK",
        help="a benchmark, or a package whose regressed shapes it takes",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets a folder with every A/B")
    parser.add_argument(
        "--builds", nargs="+", default=[], metavar="FILE", help="the builds' files, oldest first"
    )
    parser.add_argument("--revisions", nargs="+", default=[], metavar="REVISION", help="in place of --builds")
    parser.add_argument(
        "--build-command",
        type=shlex.split,
        default=[],
        metavar="'WORDS'",
        help="builds {revision} into the folder {out}, and leaves a bin or a build.yaml there",
    )
    parser.add_argument("--devices", default="auto", help="auto (the first free GPU), cpu, or such as 0,2")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    add_options(parser, BisectOptions, "building")
    add_options(parser, AbOptions, "each A/B")
    add_options(parser, Criteria, "what counts as a change", without=("window", "strict"))
    add_profile_options(parser, without=("build", "avoid_devices"))


def do_bisect(arguments: argparse.Namespace) -> int:
    named = {name: getattr(arguments, name) for name in ("builds", "revisions", "build_command")}
    cwd = Path.cwd() if arguments.command or arguments.build_command else None
    request = read_options(
        arguments, ProfileRequest, command=arguments.command, cwd=cwd, devices=arguments.devices
    )
    with watching(verbose=arguments.verbose) as observer:
        bisector = Bisector(
            options=read_options(arguments, BisectOptions, **named),
            request=request,
            criteria=read_options(arguments, Criteria),
            rounds=read_options(arguments, AbOptions),
            settings=read_settings(arguments),
            observer=observer,
        )
        bisection, folder = bisector.run(arguments.benchmark, arguments.out)
    if arguments.format == "json":
        print(encode_document(bisection).decode(), end="")
    print(bisection.message(), file=sys.stderr if arguments.format == "json" else sys.stdout)
    print(f"The A/Bs are in {folder}", file=sys.stderr)
    return 0 if bisection.passed else 1
