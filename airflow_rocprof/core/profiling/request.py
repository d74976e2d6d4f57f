"""What the user asks of one profile run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ProfileRequest:
    shard: Path | None = None
    command: Sequence[str] = ()
    devices: str = "auto"
    workload: str | None = None
    workload_options: Mapping[str, Any] = field(default_factory=dict)
    profiler: str | None = None
    profiler_options: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    lease_timeout: float = 3600.0
