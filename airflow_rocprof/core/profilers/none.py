"""Run the workload bare."""

from collections.abc import Mapping

import msgspec

from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.job import Command, Job
from airflow_rocprof.core.profilers.base import Recording
from airflow_rocprof.core.settings import Settings


class NoProfiler(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name = "none"
    method = "none"
    passes = 1

    def check(self, settings: Settings, environment: Mapping[str, str]) -> list[Problem]:
        return []

    def wrap(self, command: Command, job: Job) -> Command:
        return command

    def collect(self, job: Job) -> Recording:
        return Recording()
