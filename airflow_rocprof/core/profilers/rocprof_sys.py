"""AMD's rocprof-sys: a trace of the host and the GPU together."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
from packaging.version import Version

from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.job import Command, Job, find_tool
from airflow_rocprof.core.options import Words, as_words, refuse_flags
from airflow_rocprof.core.profilers.base import Recording
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.tools import ask, find_version, rocm_release, scratch_problems

_PROGRAM = "rocprof-sys-run"
_FIRST_WITH_ROCPD = Version("7.1")
_DEFAULTS = {
    "ROCPROFSYS_TRACE": "OFF",
    "ROCPROFSYS_TIME_OUTPUT": "OFF",
    # Before ROCm 10.1 the sampler ignores the mask, and would record other people's GPUs.
    "ROCPROFSYS_SAMPLING_GPUS": "none",
}


class RocprofSys(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    domains: str | list[str] = []
    """ROCm domains to trace besides kernels. Empty for the tool's own choice."""
    extra_args: Words = []
    name = "rocprof-sys"
    method = "rocprof-sys"
    passes = 1

    def __post_init__(self) -> None:
        refuse_flags(self.extra_args, ("--", "-o", "--output"))

    def check(self, settings: Settings, environment: Mapping[str, str]) -> list[Problem]:
        if not (program := find_tool(_PROGRAM, settings, environment)):
            fix = "Install rocprofiler-systems from ROCm 7.1 or later, or set [rocprof] rocm_path."
            return [Problem(f"{_PROGRAM} was not found.", fix)]
        problems = scratch_problems(self.name, "[%{]", settings)
        rocm = _versions(program, environment).get("rocm")
        if rocm and rocm < _FIRST_WITH_ROCPD:
            cause = f"rocprof-sys from ROCm {rocm} cannot write rocpd."
            problems.append(Problem(cause, "Upgrade to ROCm 7.1 or later, or choose the profiler rocprofv3."))
        return problems

    def wrap(self, command: Command, job: Job) -> Command:
        program = find_tool(_PROGRAM, job.settings, job.environment) or _PROGRAM
        env = {name: value for name, value in _DEFAULTS.items() if name not in job.environment}
        env |= {"ROCPROFSYS_USE_ROCPD": "ON", "ROCPROFSYS_USE_PID": "ON"}
        if self.domains:
            env["ROCPROFSYS_ROCM_DOMAINS"] = ",".join(["kernel_dispatch", *as_words(self.domains)])
        argv = [program, *as_words(self.extra_args), "--output", str(job.profile_dir), "--", *command.argv]
        return replace(command, argv=argv, env=command.env | env)

    def collect(self, job: Job) -> Recording:
        program = find_tool(_PROGRAM, job.settings, job.environment) or _PROGRAM
        versions = {name: str(version) for name, version in _versions(program, job.environment).items()}
        return Recording(sorted(job.profile_dir.rglob("*rocpd*.db")), needs_kernels=True, versions=versions)


def _versions(program: str, environment: Mapping[str, str]) -> dict[str, Version]:
    text = ask([program, "--version"], environment).text
    found = {
        "rocprof-sys": find_version(_PROGRAM, text),
        "rocm": find_version(r"\brocm:", text) or rocm_release(program),
    }
    return {name: version for name, version in found.items() if version}
