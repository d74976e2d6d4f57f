"""What ran: each build's programs, libraries and variables, without its secrets."""

import logging
import os
import re
from collections.abc import Mapping, Sequence

import msgspec

from airflow_rocprof.core.benchmarks import ReadOptions
from airflow_rocprof.core.measure.request import ShardSetup
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.environment import is_published, sets_up_gpu_software
from airflow_rocprof.core.process.loaded import TUNING_VARIABLES, loaded_files
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.files import checksum, file_checksum
from airflow_rocprof.core.util.logins import WITHHELD, may_name_a_login, secrets_in, words_without_logins
from airflow_rocprof.core.util.options import option_names

log = logging.getLogger(__name__)

_SEARCH_PATHS = ("ROCM_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
# These name what a run writes, which is no part of a build.
_OUTPUT_VARIABLE = re.compile(r"_LOG_|_TUNING_FILE$|_OUTPUT")


class BuildRecorder:
    """Make it after the host was checked, which is when a build's programs are found."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._files = _named_files(tools)  # A run may write to these, so they are read only now.
        self.before = self._describe()
        """The build as far as it is known before it runs."""

    def after(self) -> BuildRecord:
        """With the libraries that its processes have loaded."""
        try:
            return self._describe() if self._tools.mapped else self.before
        except RocprofError as error:  # A launcher that no longer starts must not cost the result.
            log.warning("The loaded libraries cannot be recorded: %s", error)
            return self.before

    def has_libraries_of(self, earlier: BuildRecord) -> bool:
        """Whether what an earlier run loaded is unchanged. The fingerprint lacks what is loaded late."""
        late = [path for path in earlier.libraries if path not in self.before.libraries]
        now = self._tools.look(lookups.checksums, late, [], []) if late else {}
        return all(now.get(path, "") == earlier.checksums.get(path, "") for path in late)

    def _describe(self) -> BuildRecord:
        tools, build = self._tools, self._tools.build
        libraries = loaded_files(tools)
        saw_gemms = not lookups.KERNEL_FOLDERS.keys().isdisjoint(libraries.values())
        folders = [] if saw_gemms else _library_folders(tools)
        checksums = self._files | tools.look(lookups.checksums, list(libraries), [], folders)
        # A copy of a file is the same file, and what a search path has led to is known by its checksum.
        known = ("PATH", "LD_LIBRARY_PATH") if libraries else ("PATH",)
        variables = {
            name: checksums.get(value, value) for name, value in build.env.items() if name not in known
        }
        identity = [
            sorted({*checksums.values()}),
            sorted(variables.items()),
            _launcher_identity(build.launcher),
        ]
        return BuildRecord(
            name=build.name,
            labels=dict(build.labels),
            env=_published(build.env, tools),
            inherited=_published(_inherited(tools), tools),
            launcher=without_secrets(build.launcher, tools),
            workload=build.workload,
            search_paths=_published(_search_paths(tools), tools),
            programs={as_text(name): as_text(path) for name, path in tools.found.items()},
            libraries={as_text(path): as_text(name) for path, name in libraries.items()},
            checksums={as_text(path): digest for path, digest in checksums.items() if digest},
            digest=checksum(ascii(identity).encode()),
        )


def fingerprint(setup: ShardSetup, builds: Sequence[BuildRecord], terms: object) -> str:
    """Equal for runs that measure the same thing with the same builds, on any card and within any limits."""
    request = setup.request
    what = [request.shard and file_checksum(request.shard), ascii([*request.command, str(request.cwd)])]
    what += [getattr(request, name) for name in option_names(ReadOptions)]
    how = [
        setup.workload.name,
        dict(request.workload_options),
        setup.profiler.name,
        dict(request.profiler_options),
        terms,
    ]
    where = [setup.selection.kind, request.device_model, request.gpus]
    with_what = [
        [build.digest for build in builds],
        [ascii([tools.build, _inherited(tools)]) for tools in setup.builds],
    ]
    return checksum(msgspec.json.encode([what, how, where, with_what], enc_hook=str, order="deterministic"))


def without_secrets(words: Sequence[str], tools: Tools) -> list[str]:
    """A command line without the logins in its variables, flags, URLs and HTTP headers."""
    keep = tools.settings.keep_env
    return list(map(as_text, words_without_logins(words, secrets_in([], tools.environment, keep), keep)))


def as_text(word: str) -> str:
    """JSON cannot hold the stray bytes that an argument or a file name may have."""
    return word.encode(errors="replace").decode()


def _published(variables: Mapping[str, str], tools: Tools) -> dict[str, str]:
    keep = tools.settings.keep_env
    return {
        as_text(name): without_secrets([value], tools)[0] if is_published(name, keep) else WITHHELD
        for name, value in variables.items()
    }


def _inherited(tools: Tools) -> dict[str, str]:
    """The variables of the GPU software that come from the worker or the image, and not from the build."""
    variables = sorted({**tools.environment, **tools.seen_environment}.items())
    return {
        name: value for name, value in variables if sets_up_gpu_software(name) and name not in tools.build.env
    }


def _search_paths(tools: Tools) -> dict[str, str]:
    return {name: value for name, value in tools.seen_environment.items() if name in _SEARCH_PATHS}


def _named_files(tools: Tools) -> dict[str, str]:
    """The checksums of the programs, and of the files that the build's variables name."""
    environment, keep = tools.seen_environment, tools.settings.keep_env
    paths = [*tools.found.values(), *(environment[name] for name in TUNING_VARIABLES if name in environment)]
    named = [
        path
        for name, value in tools.build.env.items()
        if (name in keep or not may_name_a_login(name)) and not _OUTPUT_VARIABLE.search(name)
        for path in value.split(os.pathsep)
    ]
    return tools.look(lookups.checksums, paths, named, [])


def _library_folders(tools: Tools) -> list[str]:
    """Where the GEMM libraries would come from, for a program that was not seen to load one."""
    environment = tools.seen_environment
    folders = [folder for folder in environment.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]
    if tools.launcher:  # An image's ROCm is the build, although no variable need name it.
        folders.append(f"{environment.get('ROCM_PATH', tools.settings.rocm_path)}/lib")
    return folders


def _launcher_identity(words: Sequence[str]) -> list[object]:
    """An image may be replaced under its name. It is too large to read, so its size and time stand for it."""
    files = [os.stat(word) for word in words if os.path.isfile(word)]  # noqa: PTH113, PTH116 - Path raises for odd text
    return [*words, *((status.st_size, status.st_mtime_ns) for status in files)]
