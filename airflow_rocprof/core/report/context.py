"""Where and how a package was measured: devices, versions and settings."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from airflow_rocprof.core.model.manifest import Manifest, builds_of
from airflow_rocprof.core.model.shard_result import BuildRecord, KernelResources, ShardResult

Facts = dict[str, list[str]]
"""By name, the distinct values that the shards had."""


class DeviceGroup(NamedTuple):
    kind: str
    model: str
    amount: int


class UsedDevice(NamedTuple):
    kind: str
    model: str
    host: str
    key: str


def device_groups(devices: Iterable[UsedDevice]) -> list[DeviceGroup]:
    members = defaultdict(set)
    for device in devices:
        members[device.kind, device.model].add((device.host, device.key))
    return [DeviceGroup(kind, model, len(found)) for (kind, model), found in sorted(members.items())]


def shard_devices(results: Iterable[ShardResult]) -> list[UsedDevice]:
    devices = (result.device for result in results)
    return [UsedDevice(device.kind, device.model, device.host, device.key) for device in devices]


def kernel_resources(results: Iterable[ShardResult]) -> dict[str, KernelResources]:
    """By name, the kernels of which anything is known."""
    pairs = (pair for result in results for pair in result.kernels.items())
    return {name: resources for name, resources in pairs if resources != KernelResources()}


def versions(manifest: Manifest, results: Sequence[ShardResult]) -> Facts:
    tools = _distinct(pair for result in results for pair in result.versions.items())
    return {"Packaged by": [manifest.created_by], **tools}


def build_facts(manifest: Manifest) -> Facts:
    return _distinct(pair for build in builds_of(manifest.shards) for pair in _of_build(build))


def _of_build(build: BuildRecord) -> Iterator[tuple[str, str]]:
    yield "Build", str(build)
    if build.launcher:
        yield "Launcher", shlex.join(build.launcher)
    yield from build.env.items()
    yield from build.programs.items()
    yield from ((f"SHA-256 of {PurePath(path).name}", digest) for path, digest in build.checksums.items())


def settings(manifest: Manifest, results: Sequence[ShardResult]) -> Facts:
    return _distinct(_settings(manifest, results))


def device_state(results: Iterable[ShardResult]) -> Facts:
    return _distinct(pair for result in results for pair in result.device_state.items())


def _settings(manifest: Manifest, results: Sequence[ShardResult]) -> Iterator[tuple[str, str]]:
    if benchmark := manifest.benchmark:
        yield "Benchmark", f"{benchmark.file} ({benchmark.format})"
        yield "Its SHA-256", benchmark.sha256
    if manifest.origin:
        yield "Airflow task", manifest.origin.removesuffix("/-1")
    for result in results:
        yield "Workload", result.workload
        yield "Profiler", result.profiler
        for owner, options in (("Workload", result.workload_options), ("Profiler", result.profiler_options)):
            for name, value in options.items():
                if value not in (None, "", []):
                    yield (
                        f"{owner} option {name}",
                        " ".join(map(str, value)) if isinstance(value, list) else str(value),
                    )
        yield from result.overrides.items()
    for database in manifest.databases:
        yield "Databases", PurePath(database).name


def _distinct(pairs: Iterable[tuple[str, str]]) -> Facts:
    facts = defaultdict(list)
    for name, value in dict.fromkeys(pairs):
        facts[name].append(value)
    return dict(facts)
