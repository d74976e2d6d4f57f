"""AMD's rocprofv3: traces and counters."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.version import Version

from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.tools import Tools, find_version, rocm_release, scratch_problems
from airflow_rocprof.core.profilers.base import ProfilerOutput
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import Problem, SetupError
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags

_DOMAINS = (
    *("kernel", "memory-copy", "memory-allocation", "scratch-memory", "marker", "rccl", "kokkos"),
    *("hip", "hip-runtime", "hip-compiler", "hsa", "hsa-core", "hsa-amd", "hsa-image", "hsa-finalizer"),
    *("rocdecode", "rocjpeg", "runtime", "sys"),
    *("kfd", "ompt", "rocshmem", "hipfile", "hip-graph", "hip-event"),
)
_OUR_FLAGS = (
    *("--", "-i", "--input", "--pmc"),
    *("-d", "--output-directory", "-o", "--output-file", "-f", "--output-format"),
)
# A worker records nothing if it is forked, and vLLM kills it after 5 s, perhaps while it writes its profile.
_VLLM_VARIABLES = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn", "VLLM_WORKER_SHUTDOWN_TIMEOUT_SECONDS": "300"}
_VLLM_FLAG = "--disable-signal-handlers"
_FOR_VLLM = "so that vLLM's workers leave whole profiles"
_TOO_MANY_COUNTERS = "Request exceeds the capabilities of the hardware"
_FIRST_WITH_PMC = Version("6.3")
_FIRST_WITH_ROCPD = Version("7.0")


class _Installed(NamedTuple):
    program: str
    rocm: Version
    versions: dict[str, str]


def _find(tools: Tools) -> _Installed | Problem:
    if not (program := tools.find_profiler("rocprofv3")):
        return Problem("rocprofv3 was not found.", "Install rocprofiler-sdk, or set [rocprof] rocm_path.")
    answer = tools.ask([program, "--version"])
    if answer.status == 0:
        rocm = find_version(r"\brocm_version:", answer.text) or _FIRST_WITH_ROCPD
        sdk = find_version(r"\bversion:", answer.text)
        return _Installed(program, rocm, {"rocprofv3": str(sdk or "unknown"), "rocm": str(rocm)})
    if answer.status == 2 or "--version" in answer.text:  # The option came with ROCm 7.
        rocm = rocm_release(program, tools) or Version("6")
        return _Installed(program, rocm, {"rocm": str(rocm)})
    return Problem(f"{program} does not start: {answer.summary}", "It needs a python3 on PATH, and its ROCm.")


def _require(job: Job) -> _Installed:
    if isinstance(found := _find(job.tools), Problem):
        raise SetupError.of([found])
    return found


class Rocprofv3(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    trace: str | list[str] = []
    """Domains to trace besides kernels."""
    counters: str | list[str | list[str]] = []
    """Names for one pass, or a list of names for each pass."""
    kernel_include: str = ""
    kernel_exclude: str = ""
    kernel_iterations: Words = []
    extra_args: Words = []
    name = "rocprofv3"
    needs_program = True

    def __post_init__(self) -> None:
        if unknown := [domain for domain in self._domains if domain not in _DOMAINS]:
            raise ValueError(f"{unknown[0]!r} is not one of the trace domains {', '.join(_DOMAINS)}")
        if len({type(item) for item in self.counters}) > 1 or not all(self._counter_sets):
            raise ValueError("counters must be names for one pass, or a list of names for each pass")
        if self._filters() and not self.counters:
            raise ValueError(
                "rocprofv3 applies kernel filters to counters and not to traces, so name counters"
            )
        refuse_flags(self.extra_args, _OUR_FLAGS)

    @property
    def method(self) -> str:
        return f"{self.name}-counters" if self.counters else self.name

    @property
    def passes(self) -> int:
        return max(1, len(self._counter_sets))

    @property
    def _domains(self) -> list[str]:
        return list(dict.fromkeys(["kernel", *_names(self.trace)]))

    @property
    def _counter_sets(self) -> list[list[str]]:
        items = [self.counters] if isinstance(self.counters, str) else self.counters
        if names := [item for item in items if isinstance(item, str)]:
            return [_names(names)]
        return [_names(item) for item in items]

    def check(self, tools: Tools) -> list[Problem]:
        problems = [found] if isinstance(found := _find(tools), Problem) else []
        return problems + scratch_problems(self.name, "[%{]", tools.settings)

    def wrap(self, command: Command, job: Job) -> Command:
        tool = _require(job)
        argv = [tool.program, *as_words(self.extra_args), *(f"--{domain}-trace" for domain in self._domains)]
        argv += [*self._counter_flags(tool.rocm, job), *self._filters()]
        argv += [_VLLM_FLAG] if self._leaves_signals_to_vllm(command, job, tool) else []
        argv += ["--output-format", "rocpd" if tool.rocm >= _FIRST_WITH_ROCPD else "csv"]
        # Every descendant writes a file, and a fixed name would keep only the last.
        argv += ["--output-directory", str(job.profile_dir), "--output-file", "%pid%"]
        return replace(command, argv=[*argv, "--", *command.argv], env=_vllm_variables(job) | command.env)

    def collect(self, job: Job) -> ProfilerOutput:
        tool = _require(job)
        overrides = {name: f"Set to {value}, {_FOR_VLLM}." for name, value in _vllm_variables(job).items()}
        if not self._chose_signal_handlers and any(_VLLM_FLAG in argv for argv in job.commands):
            overrides[_VLLM_FLAG] = f"Given to rocprofv3, {_FOR_VLLM}."
        output = ProfilerOutput(
            versions=tool.versions,
            overrides=overrides,
            refusal=_counter_refusal(job) if self.counters else "",
        )
        if tool.rocm >= _FIRST_WITH_ROCPD:
            databases = sorted(job.profile_dir.rglob("*_results.db"))
            return replace(output, databases=databases, needs_kernels=True)
        recorded = any_has_rows(job.profile_dir.rglob("*kernel_trace.csv"))
        return replace(output, failure="" if recorded else "rocprofv3 recorded no kernel.")

    @property
    def _chose_signal_handlers(self) -> bool:
        return any(word.startswith(_VLLM_FLAG) for word in as_words(self.extra_args))

    def _leaves_signals_to_vllm(self, command: Command, job: Job, tool: _Installed) -> bool:
        """Only for vLLM: any other program would lose its profile when it is stopped."""
        if job.shard or self._chose_signal_handlers or not _runs_vllm(command, job):
            return False
        return _VLLM_FLAG in job.tools.ask([tool.program, "--help"]).text

    def _counter_flags(self, rocm: Version, job: Job) -> list[str]:
        if not self._counter_sets:
            return []
        if len(self._counter_sets) == 1 and rocm >= _FIRST_WITH_PMC:
            return ["--pmc", *self._counter_sets[0]]
        # The one form that every release takes: a second --pmc needs 7.13, which dropped text files.
        jobs = job.work_dir / "counters.json"
        jobs.write_text(json.dumps({"jobs": [{"pmc": names} for names in self._counter_sets]}))
        return ["--input", str(jobs)]

    def _filters(self) -> list[str]:
        patterns = {"include": self.kernel_include, "exclude": self.kernel_exclude}
        flags = [f"--kernel-{kind}-regex={pattern}" for kind, pattern in patterns.items() if pattern]
        if iterations := as_words(self.kernel_iterations):
            flags += ["--kernel-iteration-range", *iterations]
        return flags


def _vllm_variables(job: Job) -> dict[str, str]:
    """Those that the user has not set. Every application gets them, since any script may start vLLM."""
    chosen = {*job.environment, *job.tools.seen_environment}
    return {} if job.shard else {name: value for name, value in _VLLM_VARIABLES.items() if name not in chosen}


def _runs_vllm(command: Command, job: Job) -> bool:
    """Whether its words, or a script that they name, speak of vLLM."""
    scripts = [str(job.cwd / word) for word in command.argv if word.endswith((".py", ".sh"))]
    texts = [Path(command.argv[0]).name, *command.argv[1:], *map(job.tools.read_text, scripts)]
    return any(re.search(r"(?<![\w/-])vllm(?![\w/-])|/vllm(\s|$)", text) for text in texts)


def _counter_refusal(job: Job) -> str:
    """For a counter that it does not know, the tool only warns, and may do so for the host's other GPUs."""
    target = job.device.gfx_target
    unknown = re.compile(rf"Unable to find all counters .*\b{target}\) in (\[.*?\])\. Found: (\[.*?\])")
    with job.log_file.open(errors="replace") as log:
        for line in log:
            if found := unknown.search(line):
                return f"Of the counters {found[1]}, {target} has only {found[2]}. `rocprofv3 -L` lists them."
            if _TOO_MANY_COUNTERS in line:
                return f"{target} cannot count these counters at once. Give a list of names for each pass."
    return ""


def _names(option: str | list[str]) -> list[str]:
    text = option if isinstance(option, str) else " ".join(option)
    return text.replace(",", " ").split()
