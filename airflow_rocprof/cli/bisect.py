"""``bisect``: find the first slow one of several builds. It runs on this host, without Airflow."""

import argparse
import shlex
import sys
from pathlib import Path

from airflow_rocprof.cli._options import add_options, add_settings, given_options, read_settings
from airflow_rocprof.cli._profile_options import PROFILE_SETTINGS
from airflow_rocprof.core.ab.options import AbOptions
from airflow_rocprof.core.bisection.options import BisectOptions
from airflow_rocprof.core.bisection.running import Bisector
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.documents import encode_document

_NIGHTLY = ("window", "strict")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s BENCHMARK ... --builds FILE ... --out DIR [options] [-- COMMAND ...]"
    parser.epilog = (
        "Exits with 1 if it found no first slow build. COMMAND is a workload of your own, as for run."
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
    add_options(parser, Criteria, "what counts as a change", without=_NIGHTLY)
    add_options(parser, ProfileRequest, "what runs, and for how long", without=("build", "avoid_devices"))
    add_settings(parser, *PROFILE_SETTINGS)


def main(arguments: argparse.Namespace) -> int:
    named = {name: getattr(arguments, name) for name in ("builds", "revisions", "build_command")}
    request = ProfileRequest(
        command=arguments.command,
        # The paths in a command that the user typed start where the user stands.
        cwd=Path.cwd() if arguments.command or arguments.build_command else None,
        devices=arguments.devices,
        **given_options(arguments, ProfileRequest),
    )
    bisector = Bisector(
        options=BisectOptions(**named, **given_options(arguments, BisectOptions)),
        request=request,
        criteria=Criteria(**given_options(arguments, Criteria)),
        rounds=AbOptions(**given_options(arguments, AbOptions)),
        settings=read_settings(arguments),
        observer=Observer(echo=lambda stream, line: None),  # Each result's log has it.
    )
    bisection, folder = bisector.run(arguments.benchmark, arguments.out)
    if arguments.format == "json":
        print(encode_document(bisection).decode(), end="")
    print(bisection.message(), file=sys.stderr if arguments.format == "json" else sys.stdout)
    print(f"The A/Bs are in {folder}", file=sys.stderr)
    return 0 if bisection.first_bad else 1
