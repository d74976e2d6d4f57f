"""When each device ran which shard, and how long it stood idle."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.manifest import ShardRecord
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.report.text import short_names

_HOST_WIDTH = 24


@dataclass(frozen=True)
class Bar:
    """One shard on its device. Times are in seconds, from the start of the first shard."""

    result: ShardResult
    kind: Literal["complete", "failed", "recheck"]
    start: float
    actual: float
    planned: float | None

    @property
    def end(self) -> float:
        return self.start + self.actual


@dataclass(frozen=True)
class Lane:
    device: Device
    label: str
    bars: list[Bar]
    """In the order of their starts."""

    @property
    def busy(self) -> float:
        """The seconds in which a shard held the device. It compiles without it, so bars may overlap."""
        leases = [bar.result.lease_seconds for bar in self.bars]
        if None not in leases:
            return sum(filter(None, leases))
        total = reached = 0.0
        for bar in self.bars:
            total += max(0.0, bar.end - max(bar.start, reached))
            reached = max(reached, bar.end)
        return total


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    lost: list[ShardRecord]
    """The shards without a result, of which neither the device nor the time is known."""

    @property
    def bars(self) -> list[Bar]:
        """A shard with several devices is in several lanes, and counts once."""
        return [bar for lane in self.lanes for bar in lane.bars if bar.result.device.id == lane.device.id]

    @property
    def span(self) -> float:
        return max(bar.end for bar in self.bars)

    @property
    def estimated(self) -> list[Bar]:
        """The shards for which plan and outcome can be compared: a failed one stopped early."""
        return [bar for bar in self.bars if bar.planned is not None and bar.kind == "complete"]

    def idle(self, *lanes: Lane) -> float:
        """The share of the span in which these lanes, or all, ran nothing."""
        chosen = lanes or self.lanes
        available = self.span * len(chosen)
        return max(0.0, 1 - sum(lane.busy for lane in chosen) / available) if available else 0.0


def build_timeline(shards: Sequence[ShardRecord]) -> Timeline | None:
    """None if no shard left a result."""
    ran = [(record, record.result) for record in shards if record.result]
    if not ran:
        return None
    ran.sort(key=lambda pair: pair[1].started_at.timestamp())
    origin = ran[0][1].started_at.timestamp()
    bars = defaultdict(list)
    for record, result in ran:
        start, end = result.started_at.timestamp(), result.finished_at.timestamp()
        bar = Bar(
            result=result,
            kind="failed" if record.failed else "recheck" if record.recheck else "complete",
            start=start - origin,
            actual=max(0.0, end - start),
            planned=record.estimated_seconds,
        )
        for device in result.devices:
            bars[device.id].append(bar)
    devices = {device.id: device for _, result in ran for device in result.devices}.values()
    hosts = short_names((device.host for device in devices), _HOST_WIDTH)
    lanes = [
        Lane(device, _label(device, hosts), bars[device.id])
        for device in sorted(devices, key=lambda device: (device.host, device.kind, device.index))
    ]
    return Timeline(lanes, lost=[record for record in shards if not record.result])


def _label(device: Device, hosts: dict[str, str]) -> str:
    name = f"{'GPU' if device.kind == 'gpu' else 'CPU core'} {device.index}"
    return f"{hosts[device.host]} {name}" if len(hosts) > 1 else name
