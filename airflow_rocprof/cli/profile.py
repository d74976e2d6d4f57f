"""``profile``: one shard, or one command, on one leased device."""

import argparse
import sys
from pathlib import Path

from airflow_rocprof.cli._one_profile import read_config
from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.cli._profile_options import PROFILE_SETTINGS, add_profile_options, profile_arguments
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.process.output import StreamName
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profilers import profiler_names
from airflow_rocprof.core.profilers.driver import find_drivers
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.runner import profile_shard


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --out DIR [options] [SHARD] [-- COMMAND ...]"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = _profiler_list(read_settings(argparse.Namespace()))
    parser.add_argument("shard", nargs="?", type=Path, metavar="SHARD", help="a shard, or a whole benchmark")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the shard result")
    parser.add_argument(
        "--device", default="auto", metavar="ID", help="a GPU's number, a list of them, auto (default) or cpu"
    )
    parser.add_argument("-C", "--config", type=Path, metavar="FILE", help="one-profile's INI file")
    add_profile_options(parser, one_device=True)
    add_settings(parser, *PROFILE_SETTINGS)
    parser.set_defaults(command=[])


def main(arguments: argparse.Namespace) -> int:
    options, command = profile_arguments(arguments), list(arguments.command)
    if arguments.config:
        options["profiler"], configured = read_config(arguments.config, arguments.profiler)
        command += configured
    request = ProfileRequest(
        shard=arguments.shard,
        command=command,
        # The paths in a command that the user typed start where the user stands.
        cwd=Path.cwd() if command or not arguments.shard else None,
        devices=arguments.device,
        **options,
    )
    settings = read_settings(arguments)
    result = profile_shard(request, arguments.out, settings, observer=Observer(echo=_echo))
    if result.status == "failed":
        print(f"airflow-rocprof profile: {result.failure_message()}", file=sys.stderr)
        print(f"The evidence is in {arguments.out}.", file=sys.stderr)
        return _failure_status(result, settings)
    counts = f"{result.measured_shapes} shapes and {len(result.databases)} databases"
    print(f"{result.name} is complete: {counts} from {result.device}, in {arguments.out}.", file=sys.stderr)
    return 0


def _echo(stream: StreamName, line: str) -> None:
    print(line, file=sys.stdout if stream == "stdout" else sys.stderr, flush=True)


def _failure_status(result: ShardResult, settings: Settings) -> int:
    """An outside driver's status is passed on, as one-profile does."""
    if result.profiler in find_drivers(settings) and (status := result.exit_status):
        return status if status > 0 else 128 - status
    return 1


def _profiler_list(settings: Settings) -> str:
    drivers = find_drivers(settings)
    lines = [
        f"  {name}  (outside driver {drivers[name].program})" if name in drivers else f"  {name}"
        for name in profiler_names(settings)
    ]
    return "\n".join(
        [
            "After the first --, COMMAND is run as typed, with {shard} and {out} filled in.",
            "An executable NAME-profile on PATH or in driver_dirs is the profiler NAME,",
            "and takes COMMAND as its arguments.",
            "",
            "profilers:",
            *lines,
        ]
    )
