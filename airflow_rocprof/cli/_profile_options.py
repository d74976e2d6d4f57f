"""The options of ``GpuProfileOperator`` that ``profile``, ``run`` and ``doctor`` share."""

import argparse
from typing import Any

from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.core.profiling.request import ProfileRequest

ONE_DEVICE_OPTIONS = ("device_model", "avoid_devices")
PROFILE_SETTINGS = (
    "sysroot",
    "lease_dir",
    "scratch_dir",
    "cache_dir",
    "cache_gb",
    "rocm_path",
    "pass_env",
    "keep_env",
    "tensile_path",
    "tensile_client",
    "torch_python",
    "driver_dirs",
)


def add_profile_options(parser: argparse.ArgumentParser, *, one_device: bool = False) -> None:
    without = () if one_device else ONE_DEVICE_OPTIONS
    add_options(parser, ProfileRequest, "what runs, and for how long", without)


def profile_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keyword arguments of the operator and of ``ProfileRequest``."""
    return given_options(arguments, ProfileRequest)
