import argparse
from pathlib import Path

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.core.errors import RocprofError
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.runner import profile_shard


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shard", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("-b", "--profiler")
    parser.add_argument("--device", default="auto")
    add_settings(parser, "sysroot", "lease_dir", "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    request = ProfileRequest(shard=arguments.shard, devices=arguments.device, profiler=arguments.profiler)
    result = profile_shard(request, arguments.out, read_settings(arguments))
    if result.status == "failed":
        raise RocprofError(result.error)
    return 0
