"""Readings from ``amd-smi``, for what sysfs lacks. Without the tool, or if it fails, there are none."""

import json
import logging
import re
import subprocess
from functools import cached_property
from typing import Any

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.tools import Tools

log = logging.getLogger(__name__)

_TIME_LIMIT = 20


class AmdSmi:
    """One moment's readings. The tool is slow, so it runs at the first question and not again."""

    def __init__(self, settings: Settings) -> None:
        tools = Tools.of(settings)
        self._environment, self._program = tools.environment, tools.find("amd-smi")

    def metric(self, gpu: Device, *path: str) -> int | None:
        """The number at ``path`` in the GPU's metrics, in amd-smi's unit."""
        value: Any = self._metrics.get(self._number(gpu))
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, dict):
            value = value.get("value")
        return int(value) if isinstance(value, int | float) else None

    def _number(self, gpu: Device) -> int | None:
        """amd-smi numbers the GPUs in an order of its own. Before ROCm 6.3 it does not name their nodes."""
        for number, entry in self._listed.items():
            node = entry.get("node_id")
            if node == gpu.node if isinstance(node, int) else entry.get("bdf") == gpu.key:
                return number
        return None

    @cached_property
    def _listed(self) -> dict[int | None, dict[str, Any]]:
        return self._ask("list")

    @cached_property
    def _metrics(self) -> dict[int | None, dict[str, Any]]:
        return self._ask("metric", "--usage", "--mem-usage", "--clock")

    def _ask(self, *arguments: str) -> dict[int | None, dict[str, Any]]:
        if not self._program:
            return {}
        try:
            output = subprocess.check_output(
                [self._program, *arguments, "--json"],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                timeout=_TIME_LIMIT,
                errors="replace",
            )
            # Warnings may come first, some of them in square brackets.
            start = re.search(r"^\s*?(\[\s*[{\]]|\{)", output, re.MULTILINE)
            answer, _ = json.JSONDecoder().raw_decode(output, start.start(1) if start else 0)
            entries = answer["gpu_data"] if isinstance(answer, dict) else answer
            return {entry["gpu"]: entry for entry in entries}
        except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError) as error:
            log.warning("Going on without `amd-smi %s`, which gave no readings: %s", arguments[0], error)
            return {}
