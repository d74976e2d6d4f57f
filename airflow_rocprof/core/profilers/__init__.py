"""Profilers by name. An implementation's fields are its options."""

from collections.abc import Mapping
from typing import Any

import msgspec

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.profilers.driver import find_drivers
from airflow_rocprof.core.profilers.none import NoProfiler
from airflow_rocprof.core.profilers.rocprofv3 import Rocprofv3
from airflow_rocprof.core.settings import Settings

_BUILT_IN: dict[str, type[Profiler]] = {"rocprofv3": Rocprofv3, "none": NoProfiler}


def profiler_names(settings: Settings) -> list[str]:
    """The built-in profilers, then the outside drivers."""
    return list(dict.fromkeys([*_BUILT_IN, *find_drivers(settings)]))


def make_profiler(name: str, options: Mapping[str, Any], settings: Settings) -> Profiler:
    if name not in _BUILT_IN:
        if driver := find_drivers(settings).get(name):
            if options:
                raise InputError(f"The outside driver {name} takes arguments, not options.")
            return driver
        raise InputError(f"Unknown profiler {name!r}. Choose from: {', '.join(profiler_names(settings))}.")
    try:
        return msgspec.convert(options, _BUILT_IN[name], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad option for the profiler {name}: {error}.") from error
