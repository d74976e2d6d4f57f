"""What the user asks of one profile run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from airflow_rocprof.core.checksums import checksum, file_checksum
from airflow_rocprof.core.devices.model import DeviceSelection
from airflow_rocprof.core.errors import InputError

DEFAULT_LEASE_TIMEOUT = 6 * 3600.0
DEFAULT_SILENCE_TIMEOUT = 3600.0


@dataclass(frozen=True, kw_only=True)
class ProfileRequest:
    shard: Path | None = None
    command: Sequence[str] = ()
    name: str | None = None
    """The result's name. By default the shard's stem, or else the program's name."""
    cwd: str | Path | None = None
    """The command's working folder. By default a scratch folder."""
    devices: str = "auto"
    device_model: str | None = None
    avoid_devices: Sequence[str] = ()
    """``Device.id`` of each device to take only if no other is free."""
    workload: str | None = None
    workload_options: Mapping[str, Any] = field(default_factory=dict)
    profiler: str | None = None
    profiler_options: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    silence_timeout: float | None = DEFAULT_SILENCE_TIMEOUT
    """For this and ``timeout``, None and 0 both mean no limit."""
    lease_timeout: float = DEFAULT_LEASE_TIMEOUT

    def __post_init__(self) -> None:
        if isinstance(self.command, str):
            raise InputError("A command is a list of a program and its arguments. No shell reads it.")
        # From a DAG's author, and from native templates, numbers and paths come where text is meant.
        object.__setattr__(self, "command", [str(word) for word in self.command])
        object.__setattr__(self, "cwd", Path(self.cwd).expanduser().absolute() if self.cwd else None)
        object.__setattr__(self, "env", {name: str(value) for name, value in self.env.items()})

    def fingerprint(self) -> str:
        """Equal for requests that measure the same thing, on whichever card and within whatever limits."""
        try:
            shard = file_checksum(self.shard) if self.shard else None
        except OSError as error:
            raise InputError(f"{self.shard}: {error.strerror}.") from error
        what = [shard, self.workload, dict(self.workload_options), ascii([*self.command, str(self.cwd)])]
        how = [self.profiler, dict(self.profiler_options), ascii(sorted(self.env.items()))]
        where = [DeviceSelection.parse(self.devices).kind, self.device_model]
        text = msgspec.json.encode([what, how, where], enc_hook=str, order="deterministic")
        return checksum(text)
