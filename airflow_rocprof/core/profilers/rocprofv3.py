"""AMD's rocprofv3."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.job import Command, Job, find_tool
from airflow_rocprof.core.profilers.base import Recording
from airflow_rocprof.core.settings import Settings


class Rocprofv3(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name = "rocprofv3"
    method = "rocprofv3"

    def check(self, settings: Settings, environment: Mapping[str, str]) -> list[Problem]:
        if find_tool(self.name, settings, environment):
            return []
        return [Problem("rocprofv3 was not found.", "Install rocprofiler-sdk, or set [rocprof] rocm_path.")]

    def wrap(self, command: Command, job: Job) -> Command:
        tool = find_tool(self.name, job.settings, job.environment) or self.name
        # Every descendant writes a file, and a fixed name would keep only the last.
        output = ["-f", "rocpd", "-d", str(job.profile_dir), "-o", "%pid%"]
        return replace(command, argv=[tool, "--kernel-trace", *output, "--", *command.argv])

    def collect(self, job: Job) -> Recording:
        return Recording(sorted(job.profile_dir.rglob("*_results.db")), needs_kernels=True)
