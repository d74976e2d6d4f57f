"""``split`` and ``profile``, which also reads one-profile's INI file."""

import argparse
import configparser
import sys
from pathlib import Path

from airflow_rocprof.cli._arguments import add_options, add_profile_options, read_options, read_settings
from airflow_rocprof.cli._progress import watching
from airflow_rocprof.core.benchmarks import ReadOptions
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.device import name_devices
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import describe_plan, split_benchmark
from airflow_rocprof.core.profilers import profiler_names
from airflow_rocprof.core.profilers.driver import find_drivers
from airflow_rocprof.core.runs.run import open_timings
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.core.util.terminal import count_of

_SECTION = "one-profile"
_PROFILE_EPILOG = """After the first --, COMMAND is run as typed, with {shard} and {out} filled in.
An executable NAME-profile on PATH or in driver_dirs is the profiler NAME,
and takes COMMAND as its arguments.

profilers:
"""


def configure_split(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "benchmark",
        type=Path,
        nargs="+",
        metavar="BENCHMARK",
        help="a model's config.json, a Tensile config, or lists of GEMMs such as logs, CSVs and traces",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the shards and plan.json"
    )
    parser.add_argument(
        "--timings", type=Path, metavar="FILE", help="a package or a CSV of measurements to estimate from"
    )
    add_options(parser, SplitOptions, "how to split (give one of the first three)", option_names(ReadOptions))
    add_options(parser, ReadOptions, "what a list of GEMMs does not say")


def do_split(arguments: argparse.Namespace) -> int:
    if [arguments.shards, arguments.sizes_per_shard, arguments.devices].count(None) != 2:
        arguments.usage_error("give exactly one of --shards, --sizes-per-shard and --devices")
    options = read_options(arguments, SplitOptions)
    timings = open_timings(arguments.timings) if arguments.timings else None
    print(describe_plan(split_benchmark(arguments.benchmark, arguments.out, options, timings)))
    return 0


class _CaseSensitiveParser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def read_config(file: Path, chosen_backend: str | None) -> tuple[str, list[str]]:
    """The backend, of which a chosen one beats the file's, and the words of the file's command for it."""
    parser = _CaseSensitiveParser()
    try:
        parser.read_string(file.read_text(encoding="utf-8-sig"), source=str(file))
        if _SECTION not in parser:
            raise InputError(f"{file} has no [{_SECTION}] section.")
        section = parser[_SECTION]
        backend, key = _backend_and_key(section, chosen_backend, file)
        return backend, section.get(key, "").split()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from error
    except (configparser.Error, UnicodeError) as error:
        raise InputError(f"{file} cannot be read as an INI file: {' '.join(str(error).split())}") from error


def _backend_and_key(section: configparser.SectionProxy, chosen: str | None, file: Path) -> tuple[str, str]:
    if "backends" not in section:
        if backend := chosen or section.get("backend"):
            return backend, "command"
        raise InputError(f"{file} names no backend. Add backend=NAME under [{_SECTION}], or give -b NAME.")
    if "backend" in section:
        raise InputError(f"{file} has both backend= and backends=. Keep one.")
    offered = [name.strip() for name in section["backends"].split(",")]
    backend = chosen or (offered[0] if len(offered) == 1 else None)
    if backend not in offered:
        raise InputError(f"{file} has the backends {', '.join(offered)}. Choose one of them with -b.")
    return backend, backend


def configure_profile(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --out DIR [options] [SHARD] [-- COMMAND ...]"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = _profiler_list(read_settings(argparse.Namespace()))
    parser.add_argument("shard", nargs="?", type=Path, metavar="SHARD", help="a shard, or a whole benchmark")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the shard result")
    parser.add_argument(
        "--device", default="auto", metavar="ID", help="a GPU's number, a list of them, auto (default) or cpu"
    )
    parser.add_argument("-C", "--config", type=Path, metavar="FILE", help="one-profile's INI file")
    add_profile_options(parser)
    parser.set_defaults(command=[])


def do_profile(arguments: argparse.Namespace) -> int:
    command = list(arguments.command)
    if arguments.config:
        arguments.profiler, configured = read_config(arguments.config, arguments.profiler)
        command += configured
    # The paths in a command that the user typed start where the user stands.
    cwd = Path.cwd() if command or not arguments.shard else None
    request = read_options(
        arguments, ProfileRequest, shard=arguments.shard, command=command, cwd=cwd, devices=arguments.device
    )
    settings = read_settings(arguments)
    # The output and the exit status of an outside driver are its result, which one-profile passes on.
    is_driver = request.profiler in find_drivers(settings)
    with watching(verbose=arguments.verbose or is_driver) as observer:
        result = profile_shard(request, arguments.out, settings, observer=observer)
    if result.status == "failed":
        print(f"airflow-rocprof profile: {result.failure_message()}", file=sys.stderr)
        print(f"The evidence is in {arguments.out}.", file=sys.stderr)
        if is_driver and (status := result.exit_status):
            return status if status > 0 else 128 - status
        return 1
    found = {"shape": result.measured_shapes, "database": len(result.databases)}
    counts = " and ".join(count_of(count, noun) for noun, count in found.items() if count) or "its output"
    devices = name_devices(result.devices)
    print(f"{result.name} is complete: {counts} from {devices}, in {arguments.out}.", file=sys.stderr)
    return 0


def _profiler_list(settings: Settings) -> str:
    drivers = find_drivers(settings)
    lines = [
        f"  {name}  (outside driver {drivers[name].program})" if name in drivers else f"  {name}"
        for name in profiler_names(settings)
    ]
    return _PROFILE_EPILOG + "\n".join(lines)
