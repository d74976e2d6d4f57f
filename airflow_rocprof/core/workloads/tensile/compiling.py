"""Have Tensile compile a shard's groups without running them, unless the host's cache has them.

Tensile starts two shell scripts in place of its client and its assembler. They are no Python, because Tensile
may run in a container without ours. No user's text gets into them.
"""

import logging
import shutil
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_rocprof.core.benchmarks.tensile.config import PROBLEMS, Group, TensileConfig
from airflow_rocprof.core.benchmarks.yaml_io import dump_yaml
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import how_it_ended
from airflow_rocprof.core.util.cache import FolderCache
from airflow_rocprof.core.util.files import checksum
from airflow_rocprof.core.workloads.base import Supervisor
from airflow_rocprof.core.workloads.tensile.config import GLOBALS, derive, kernels_of
from airflow_rocprof.core.workloads.tensile.program import Tensile
from airflow_rocprof.core.workloads.tensile.run import BUILT_CLIENT, CompiledGroup, GroupRun

log = logging.getLogger(__name__)

NOTING_CLIENT = """#!/bin/sh
printf '%s\\n' "$@" > "$2.call"
: > "$(sed -n 's/^results-file=//p' "$2")"
"""
"""Notes its arguments beside its config file, and leaves empty results, so that Tensile ends well."""

REMEMBERING_ASSEMBLER = """#!/bin/sh
for last; do :; done
[ "$last" = - ] || exec "$REAL_ASSEMBLER" "$@"
code=$(cat)
answer=$ASSEMBLER_ANSWERS/$(printf '%s\\n' "$*" "$code" | sha256sum | cut -c -64)
if [ ! -e "$answer" ]; then
    printf '%s' "$code" | "$REAL_ASSEMBLER" "$@" > "$answer.$$" 2>&1 || echo refused >> "$answer.$$"
    mv "$answer.$$" "$answer"
fi
exec cat "$answer"
"""
"""Asks the assembler each probe only once. A probe comes on standard input, and any output means no."""

_TOOL_PARAMETERS = ("CxxCompiler", "CCompiler", "AssemblerPath")


def install(script: str, path: Path) -> str:
    path.write_text(script)
    path.chmod(0o755)
    return str(path)


class _Failed(Exception):
    """How Tensile ended."""


class Compiler:
    """Works in the job's build folder."""

    def __init__(
        self, config: TensileConfig, job: Job, build: BuildRecord, supervisor: Supervisor, words: list[str]
    ) -> None:
        self._config, self._job, self._supervisor, self._words = config, job, supervisor, words
        self._tensile = Tensile.of(job.tools)
        self._parameters = derive(config, None, job)[GLOBALS]
        self._tool_words = [*words, *(str(self._parameters.get(name, "")) for name in _TOOL_PARAMETERS)]
        identity, settings = self._tensile.identity(build, self._tool_words), job.tools.settings
        self._identity = [identity, self._tool_words]
        self._cache = FolderCache(Path(settings.cache_dir).expanduser(), settings.cache_gb * 10**9)
        if identity is None:
            log.warning("Tensile's source cannot be read, so nothing that it compiles is kept.")
        self._keeps = identity is not None and settings.cache_gb > 0
        self._noting_client = install(NOTING_CLIENT, job.work_dir / "noting-client")
        self._answers = job.work_dir / "assembler"

    def compile(self, run: GroupRun) -> bool:
        """Make a group ready to run, or note why it cannot be."""
        run.config_file.write_text(dump_yaml(derive(self._config, run.group, self._job)), encoding="utf-8")
        try:
            self._provide_client()
            self._provide_kernels(run)
        except _Failed as failure:
            run.note_not_compiled(str(failure))
            return False
        return True

    def _provide_kernels(self, run: GroupRun) -> None:
        reuse, sizes = self._tensile.reuse_flags, checksum(dump_yaml(run.group.settings).encode())

        def start(flags: Sequence[str] = ()) -> None:
            self._start(run.config_file, run.output, [*flags, "--prebuilt-client", self._noting_client])
            if not CompiledGroup.note(run.output, sizes):
                raise _Failed("never called its client")

        self._fill([self._kernels(run.group), sizes if reuse is None else ""], run.output, start)
        if CompiledGroup.read(run.output).sizes == sizes:
            return
        try:
            start(reuse or ())  # It finds the kernels, and only writes the client's parameters.
        except _Failed as failure:
            log.warning("Tensile %s with kernels from the cache, so they are compiled again.", failure)
            shutil.rmtree(run.output)
            start()

    def _kernels(self, group: Group) -> object:
        """All that a group's kernels depend on, beside the programs."""
        parameters = {name: value for name, value in self._parameters.items() if name != "CpuThreads"}
        folder = parameters.get("CustomKernelDirectory")
        named = [str(self._job.cwd / str(folder))] if folder else []
        custom = list(self._job.tools.look(lookups.checksums, named, [], []).values())
        return [self._job.device.gfx_target, dump_yaml([parameters, kernels_of(group)]), custom]

    def _provide_client(self) -> None:
        client = self._job.work_dir / BUILT_CLIENT
        if self._job.tools.settings.tensile_client or client.exists():
            return

        def make() -> None:
            self._start(self._idle_config, output := self._job.work_dir / "client-build", [])
            if not (built := next(output.glob(f"*/**/{client.name}"), None)):
                raise _Failed("built no client, so [rocprof] tensile_client must name one,")
            client.parent.mkdir()
            shutil.copyfile(built, client)

        self._fill(["client", dump_yaml(self._parameters | {"CpuThreads": 0})], client.parent, make)
        client.chmod(0o755)

    def _start(self, config: Path, output: Path, flags: Sequence[str]) -> None:
        more_flags, variables = self._without_probing
        self._run(config, output, [*more_flags, *flags], variables)

    @cached_property
    def _without_probing(self) -> tuple[list[str], dict[str, str]]:
        """Each start asks the assembler some 900 questions. These flags and variables give it the answers."""
        flags, variables = [], {}
        if self._tensile.knows("--asm-cache"):
            flags = ["--asm-cache", str(self._answers / "capabilities.yaml")]
        elif assembler := self._tensile.replaceable_assembler(self._tool_words):
            variables = {
                "TENSILE_ROCM_ASSEMBLER_PATH": install(REMEMBERING_ASSEMBLER, self._job.work_dir / "clang++"),
                "REAL_ASSEMBLER": assembler,
                "ASSEMBLER_ANSWERS": str(self._answers),
            }

        def probe() -> None:
            self._answers.mkdir(exist_ok=True)
            output = self._job.work_dir / "probe"
            self._run(self._idle_config, output, [*flags, "--prebuilt-client", "/bin/true"], variables)

        if flags or variables:
            self._fill("assembler", self._answers, probe)
        return flags, variables

    @cached_property
    def _idle_config(self) -> Path:
        """With it, Tensile does only what it does at every start."""
        idle: dict[str, Any] = {GLOBALS: self._parameters, PROBLEMS: []}
        (path := self._job.work_dir / "idle.yaml").write_text(dump_yaml(idle), encoding="utf-8")
        return path

    def _run(self, config: Path, output: Path, flags: Sequence[str], variables: dict[str, str]) -> None:
        target = self._tensile.target_flags(self._job.device.gfx_target)
        argv = [self._tensile.path, str(config), str(output), *target, *self._words, *flags]
        # Unbuffered, or a long build would look like silence.
        command = self._job.wrap(Command(argv, {"PYTHONUNBUFFERED": "1", **variables}), profiled=False)
        if status := self._supervisor.run(command):
            raise _Failed(how_it_ended(status))

    def _fill(self, what: object, folder: Path, make: Callable[[], None]) -> None:
        key = checksum(ascii([self._identity, what]).encode())
        if not self._keeps:
            make()
        elif self._cache.fill(key, folder, make, self._supervisor.pause):
            log.info("Not compiled again: the cache has %s.", folder.relative_to(self._job.work_dir))
