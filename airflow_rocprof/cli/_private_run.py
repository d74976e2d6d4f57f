"""One run of a whole DAG on a private Airflow, for the commands that do that."""

import argparse
import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow_rocprof.cli._embedded import SPARE_SLOTS, PrivateAirflow
from airflow_rocprof.cli._options import add_options, add_settings, read_settings, setting_text
from airflow_rocprof.cli._profile_options import ONE_DEVICE_OPTIONS, PROFILE_SETTINGS, profile_arguments
from airflow_rocprof.cli._values import positive_int
from airflow_rocprof.cli._watch import RunWatcher
from airflow_rocprof.core.benchmarks.files import find_files
from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.devices.discover import select_devices
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.profiling.checks import host_problems
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.setup import ShardSetup
from airflow_rocprof.core.util.errors import SetupError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.core.util.store import LOCAL

_SETTINGS = (*PROFILE_SETTINGS, "retention_days")
_MOST_CPU_CORES = 8
_LONGEST_MAP = 1024  # Airflow's default, which the user's own config cannot raise here.


@dataclass(frozen=True)
class FinishedRun:
    package: dict[str, Any] | None
    verdict: dict[str, Any] | None
    """What the tasks of these names returned."""
    error: str
    """Empty if the run is green."""


def add_run_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """``without`` names options of ``ProfileRequest`` that the command does not take."""
    parser.epilog = (
        "COMMAND is a workload of your own, with {shard} and {out} filled in. "
        "With no BENCHMARK it is any application, whose kernels are judged."
    )
    parser.set_defaults(command=[], usage_error=parser.error)
    parser.add_argument(
        "benchmark",
        type=Path,
        nargs="*",
        metavar="BENCHMARK",
        help="a Tensile config, or one or more lists of GEMMs such as logs, CSVs and PyTorch traces",
    )
    parser.add_argument(
        "--out", type=_folder, required=True, metavar="DIR", help="keeps the packages, run by run"
    )
    parser.add_argument("--devices", default="auto", help="auto (every usable AMD GPU), cpu, or such as 0,2")
    parser.add_argument(
        "--name", help="the benchmark's name in DIR (default: the stem of its file or program)"
    )
    parser.add_argument("--shards", type=positive_int, metavar="N", help="default: one per device")
    add_options(parser, ProfileRequest, "what runs, and for how long", (*ONE_DEVICE_OPTIONS, *without))
    add_settings(parser, *_SETTINGS)


def _folder(text: str) -> Path:
    if "://" in text:
        raise argparse.ArgumentTypeError(f"{text} is a URI, and this takes a local folder")
    return Path(text)


def run_dag(arguments: argparse.Namespace, factory: str, dag_arguments: dict[str, Any]) -> FinishedRun:
    """``factory`` names the function in ``pipeline`` that makes a DAG of ``dag_arguments``."""
    settings = read_settings(arguments)
    count = dag_arguments["device_count"]
    with scratch_folder(settings.scratch_root) as home:
        (dags := home / "dags").mkdir()
        shutil.copy(Path(__file__).with_name("_run_dag.py"), dags)
        (dags / "arguments.json").write_text(json.dumps({"factory": factory, **dag_arguments}))
        config = {f"rocprof.{name}": setting_text(arguments, name) or "" for name in _SETTINGS}
        config |= {"rocprof.scratch_dir": str(home / "scratch"), "core.parallelism": str(count + SPARE_SLOTS)}
        config["core.max_map_length"] = str(max(arguments.shards or count, _LONGEST_MAP))
        with PrivateAirflow(home, dags, config) as airflow:
            watcher = RunWatcher(airflow)
            unit = (
                "CPU cores, not on a GPU"
                if DeviceSelection.parse(arguments.devices).kind == "cpu"
                else "GPUs"
            )
            subject = " ".join(map(str, arguments.benchmark or arguments.command[:1]))
            watcher.say(f"starting Airflow to run {subject} on {count} {unit}")
            airflow.run("db migrate", "dags reserialize")
            airflow.start("api-server", "--apps", "execution")
            airflow.start_scheduler()
            is_green = watcher.wait()
        error = "" if is_green else _cause(watcher, airflow)
        return FinishedRun(watcher.xcom("package"), watcher.xcom("verdict"), error)


def _cause(watcher: RunWatcher, airflow: PrivateAirflow) -> str:
    message: str = watcher.xcom("status", "error") or "The run failed."
    if logs := watcher.xcom("prepare", "airflow-logs"):
        shutil.copytree(airflow.logs, logs, symlinks=True)
        message += f"\nAirflow's logs are in {logs}"
    return message


def checked_dag_arguments(arguments: argparse.Namespace, builds: Sequence[Build] = ()) -> dict[str, Any]:
    """Refuses a bad benchmark, device or tool now, since Airflow takes a while to start.

    :param builds: Those that take turns, in place of ``--build``.
    """
    settings, profile_args = read_settings(arguments), profile_arguments(arguments)
    if not (arguments.benchmark or arguments.command):
        arguments.usage_error("give a BENCHMARK, or a COMMAND after --")
    if arguments.shards and not arguments.benchmark:
        arguments.usage_error("--shards needs a BENCHMARK")
    if arguments.command:
        profile_args["command"] = arguments.command
    found = find_files(arguments.benchmark, LOCAL) if arguments.benchmark else []
    files = [Path(file).absolute() for file in found]
    request = ProfileRequest(shard=files[0] if files else None, devices=arguments.devices, **profile_args)
    setup = ShardSetup.of(
        request, settings, builds, benchmark=read_benchmark(files, request) if files else None
    )
    if problems := host_problems(setup):
        raise SetupError("\n".join(map(str, problems)))
    if arguments.command:
        profile_args["cwd"] = str(Path.cwd())  # Its paths start where the user stands.
    arguments.out.mkdir(parents=True, exist_ok=True)
    selection = DeviceSelection.parse(arguments.devices)
    devices = select_devices(selection, settings)
    count = len(devices) if files else 1
    split_args = {name: profile_args.pop(name) for name in option_names(ReadOptions) if name in profile_args}
    if arguments.shards:
        split_args["shards"] = arguments.shards
    return {
        "started_at": datetime.now(UTC).isoformat(),
        "benchmark": list(map(str, files)),
        "name": arguments.name or (None if files else Path(arguments.command[0]).stem),
        "results_root": str(arguments.out.absolute()),
        "devices": arguments.devices,
        "device_count": min(count, _MOST_CPU_CORES) if selection.kind == "cpu" else count,
        "profiler": profile_args.pop("profiler", None),
        "split_args": split_args,
        "profile_args": profile_args,
    }
