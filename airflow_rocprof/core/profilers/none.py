"""Run the workload bare."""

import msgspec

from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.base import ProfilerOutput
from airflow_rocprof.core.util.errors import Problem


class NoProfiler(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name = "none"
    method = "none"
    passes = 0
    needs_program = True

    def check(self, tools: Tools) -> list[Problem]:
        return []

    def wrap(self, command: Command, job: Job) -> Command:
        return command

    def collect(self, job: Job) -> ProfilerOutput:
        return ProfilerOutput()
