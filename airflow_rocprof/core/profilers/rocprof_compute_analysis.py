"""rocprof-compute's analyze and database modes, which read workload folders and need no GPU."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote_plus

import msgspec

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.launcher import Entry
from airflow_rocprof.core.process.run import run_logged
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.rocprof_compute import Installed, require
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.files import scratch_folder, staged
from airflow_rocprof.core.util.locations import Location, join, location_of
from airflow_rocprof.core.util.options import Words, as_words
from airflow_rocprof.core.util.store import LOCAL, Store

_OUTPUTS = {"txt": "analysis.txt", "csv": "analysis", "db": "analysis.db"}
_OLD_FLAGS = {"txt": "--output", "csv": "--save-dfs"}
_LONGEST_TEAM = 13


class Analysis(msgspec.Struct, frozen=True):
    output_format: Literal["txt", "csv", "db"] = "txt"
    blocks: Words = []
    kernel_ids: int | list[int] = []
    extra_args: Words = []


@dataclass(frozen=True, kw_only=True)
class MongoTarget:
    """Where the database mode imports to."""

    host: str
    port: int | None
    login: str
    password: str = field(repr=False)
    team: str

    def __post_init__(self) -> None:
        if not (self.host and self.login and self.password):
            raise InputError("The database connection needs a host, a login and a password.")
        if not 0 < len(self.team) <= _LONGEST_TEAM:
            raise InputError(f"An import needs a team of 1 to {_LONGEST_TEAM} characters, not {self.team!r}.")


def analyze(
    source: Location,
    out: Location,
    analysis: Analysis,
    settings: Settings,
    import_to: MongoTarget | None = None,
    store: Store = LOCAL,
) -> list[str]:
    """Analyse each workload folder in ``source``, and return the outputs, which lie in the folder ``out``."""
    workloads = sorted(marker.parent for marker in store.fetch(source).rglob("sysinfo.csv"))
    if not workloads:
        raise InputError(f"{source} holds no workload folder of rocprof-compute: none has a sysinfo.csv.")
    tools = Tools.of(settings)
    tool = require(tools, "analyze")
    if import_to and not tool.has_database_mode:
        raise SetupError(f"rocprof-compute {tool.version} has no database mode. Use the output format db.")
    flags = _flags(analysis, tool, tools)
    outputs = []
    for number, workload in enumerate(workloads):
        with scratch_folder(settings.scratch_root) as scratch:
            copy = _writable_copy(workload, scratch / "workload")
            argv = [tool.program, "analyze", *flags, "--path", str(copy)]
            run_logged("rocprof-compute", argv, cwd=scratch, env=tools.environment)
            result = scratch / _OUTPUTS[analysis.output_format]
            if _is_empty(result):
                raise RocprofError(
                    f"rocprof-compute left no analysis of {location_of(workload)}. See its output above."
                )
            stem = f"analysis_{number:03}" if len(workloads) > 1 else "analysis"
            location = join(out, f"{stem}{result.suffix}")
            with staged(target := store.draft(location)) as draft:
                shutil.move(result, draft)
            outputs.append(store.publish(target, location))
    if import_to:  # Last, because an import that is repeated stores its rows again.
        for workload in workloads:
            with scratch_folder(settings.scratch_root) as scratch:
                _import(tool, _writable_copy(workload, scratch / "workload"), import_to, tools)
    return outputs


def _is_empty(path: Path) -> bool:
    if path.is_dir():
        return not any(path.iterdir())
    return not path.exists() or not path.stat().st_size


def _writable_copy(workload: Path, copy: Path) -> Path:
    """The tool writes into the folder that it reads."""
    shutil.copytree(workload, copy, copy_function=shutil.copyfile)
    copy.chmod(0o700)
    return copy


def _flags(analysis: Analysis, tool: Installed, tools: Tools) -> list[str]:
    flags = as_words(analysis.extra_args)
    if blocks := as_words(analysis.blocks):
        flags += ["--block", *blocks]
    if kernels := as_words(analysis.kernel_ids):
        flags += ["--kernel", *kernels]
    # Early builds of 3.3 still have the old options.
    if tool.has_output_format and "--save-dfs" not in tools.ask([tool.program, "analyze", "-h"]).text:
        return [*flags, "--output-format", analysis.output_format, "--output-name", "analysis"]
    if analysis.output_format not in _OLD_FLAGS:
        raise SetupError(
            f"rocprof-compute {tool.version} writes no analysis database. Use ROCm 7.1 or later."
        )
    return [*flags, _OLD_FLAGS[analysis.output_format], _OUTPUTS[analysis.output_format]]


def _import(tool: Installed, workload: Path, target: MongoTarget, tools: Tools) -> None:
    # The tool pastes the login into a URI as it is.
    login, password = quote_plus(target.login), quote_plus(target.password)
    argv = [tool.program, "database", "--import", f"--host={target.host}", f"--username={login}"]
    argv += [f"--team={target.team}", f"--workload={workload}"]
    if target.port:
        argv.append(f"--port={target.port}")
    # Answer its prompt: every user of the host can read a command line.
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        print(password, file=pipe)
    with os.fdopen(reading) as answer:
        run_logged(
            "rocprof-compute",
            Entry(argv=argv, stdin=answer.fileno()).command(tools.python, workload.parent),
            secrets=[password, target.password],
            cwd=workload.parent,
            env=tools.environment,
            pass_fds=[answer.fileno()],
        )
