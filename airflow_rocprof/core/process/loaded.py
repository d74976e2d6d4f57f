"""The libraries that a build's programs load, and whether those are the build's own.

Before a run the loader says what a program is linked to. During the run we watch what its processes have
mapped, which also shows what PyTorch or a script loads later.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.lookups import KERNEL_FOLDERS, library_name
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem

TUNING_VARIABLES = (
    *("HIPBLASLT_TENSILE_LIBPATH", "HIPBLASLT_TUNING_OVERRIDE_FILE"),
    *("ROCBLAS_TENSILE_LIBPATH", "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"),
)
"""They name files and folders that the GEMM libraries read."""

BENCH_PROGRAMS = ("hipblaslt-bench", "rocblas-bench")
_MAPPED_LIBRARY = re.compile(rb" (/[^\n]*\.so(?:\.[\w.]+)?)(?: \(deleted\))?$", re.MULTILINE)
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


def ask_the_loader(tools: Tools, workload: str) -> None:
    """Fill ``tools.linked``. Call it once the workload has found its programs."""
    variables = {name: value for name, value in tools.seen_environment.items() if name.startswith("LD_")}
    answers = tools.look(lookups.linked_libraries, list(tools.found.values()), variables)
    for program, libraries in answers.items():
        if libraries is None and workload in BENCH_PROGRAMS and program == tools.found.get(workload):
            # A script that starts the real program. Unlike a user's command, it can be tried with no harm.
            said = tools.ask_anew([program, "-h"], {"LD_DEBUG": "libs"}).text
            libraries = re.findall(r"calling init: (/.*)", said)
        tools.linked.update(libraries or ())


class Watcher:
    """Fills ``tools.mapped``. It looks often while a command is young, and then once a second."""

    def __init__(self, tools: Tools) -> None:
        self._mapped = tools.mapped
        self._started = self._due = time.monotonic()

    def look(self, guard_pid: int) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + min(max(_SHORTEST_PAUSE, (now - self._started) / 10), _LONGEST_PAUSE)
        with suppress(psutil.Error):
            for process in psutil.Process(guard_pid).children(recursive=True):
                with suppress(OSError):  # Of a process in a container, the paths are those in there.
                    maps = Path(f"/proc/{process.pid}/maps").read_bytes()
                    self._mapped.update(map(os.fsdecode, set(_MAPPED_LIBRARY.findall(maps))))


def loaded_files(tools: Tools) -> dict[str, str]:
    """The libraries that identify a build, and the kernel folders: what each is, by its real path.

    They are the GEMM libraries, those beside them that the program is linked to, and the build's own.
    """
    loaded = _loaded(tools)
    gemms = {real: path for real, path in loaded.items() if library_name(path) in KERNEL_FOLDERS}
    linked = {real for real, path in loaded.items() if path in tools.linked}
    beside = {real for real in linked if Path(real).parent in {Path(gemm).parent for gemm in gemms}}
    own = {real for files in _own_libraries(tools).values() for real in files.values()}
    # The loader gives the same answer each time, so it is preferred to the watcher.
    chosen = {*gemms, *beside, *(own & linked or own & loaded.keys())}
    files = {real: library_name(loaded[real]) for real in sorted(chosen)}
    for name, path in ((library_name(path), path) for path in gemms.values()):
        variable = f"{name.removeprefix('lib').upper()}_TENSILE_LIBPATH"
        if folder := tools.look(lookups.kernel_folder, path, tools.seen_environment.get(variable, "")):
            files[folder] = f"kernels of {name}"
    return files


def path_problems(tools: Tools) -> list[Problem]:
    """The loader, the shell and the libraries pass over a mistyped path, and take what is installed."""
    own, who = tools.own, f"The build {tools.build.name or 'under test'}"
    problems = [
        Problem(
            f"{who} names the folder {folder}, which does not exist.", "Correct the path, or build it first."
        )
        for folder in map(str, filter(None, (*own.path, own.rocm_path)))
        if not tools.look(lookups.is_folder, folder)
    ]
    for name, path in _paths_in_variables(tools):
        if not path.startswith("/"):
            cause = f"{who} has the relative path {path} in {name}, but its programs run in another folder."
            problems.append(Problem(cause, "Give an absolute path."))
        elif not tools.look(lookups.exists, path):
            cause = f"{who} has {path} in {name}, which does not exist."
            problems.append(Problem(cause, "Correct the path, or build it first."))
        elif name == "PATH" and not tools.look(lookups.programs_in, [path])[path]:
            cause = f"{who} has no program in {path}, the first folder of its PATH."
            problems.append(Problem(cause, "Correct the path, or build it first."))
    return problems


def fallback(tools: Tools, *, has_run: bool) -> Problem | None:
    """The problem, if the installed software runs in place of the build's.

    A short process may escape the watcher, so what was not seen proves nothing by itself.
    """
    libraries, who = _own_libraries(tools), f"The build {tools.build.name or 'under test'}"
    bare = {
        name for name in re.split("[: ]", tools.own.env.get("LD_PRELOAD", "")) if name and "/" not in name
    }
    if tools.linked and (unfound := bare - {Path(path).name for path in tools.linked}):
        cause = f"{who} has {min(unfound)} in LD_PRELOAD, which the loader does not find."
        return Problem(cause, "Give its absolute path.")
    if not (libraries or tools.own_program_folders):
        return None
    loaded = _loaded(tools)
    named = _entries(tools, "LD_LIBRARY_PATH")
    if named and not libraries[named[0]] and not _is_inherited("LD_LIBRARY_PATH", named[0]):
        cause = f"{who} has no shared library in {named[0]}, the first folder of its LD_LIBRARY_PATH."
        return Problem(cause, "Name the folder that holds the .so files.")
    used = {
        place
        for place, files in libraries.items()
        if any(real in loaded and "rocprof" not in name for name, real in files.items())
    }
    for real, path in sorted(loaded.items(), key=lambda item: not _has_gemm_library({item[1]})):
        name = library_name(path)
        place = next((place for place, files in libraries.items() if name in map(library_name, files)), None)
        # Other libraries may come from elsewhere, unless nothing is loaded from LD_LIBRARY_PATH at all.
        matters = name in KERNEL_FOLDERS or (place in named and used.isdisjoint(named))
        if place and matters and real not in libraries[place].values():
            return Problem(
                f"{who} has {name} in {place}, but the program loads {real}.",
                "The program's rpath wins, or it needs another version of the library. Give the build a "
                "program of its own, or name the library in LD_PRELOAD.",
            )
    if not used and not _may_yet_be_used(tools, any(libraries.values()), has_run=has_run):
        places = dict.fromkeys([*tools.own_program_folders, *libraries])
        programs = [path for name, path in tools.found.items() if "rocprof" not in name]
        return Problem(
            f"{who} would not be measured: {' and '.join(programs) or 'the program'} is not in "
            f"{' or '.join(places)}, and loads no library from there.",
            "Correct the path, or build it first.",
        )
    return None


def _may_yet_be_used(tools: Tools, has_libraries: bool, *, has_run: bool) -> bool:
    """Whether a build may still be what runs, although none of its libraries was seen to be loaded."""
    folders = tools.own_program_folders
    benches = [tools.found[name] for name in BENCH_PROGRAMS if name in tools.found]
    programs = benches or [path for name, path in tools.found.items() if "rocprof" not in name]
    own = {real for files in tools.look(lookups.programs_in, folders).values() for real in files.values()}
    if any(str(tools.real_path(program)) in own for program in programs if own):
        return True
    # Any other command may be a script, which starts the build's programs.
    runs_gemms_itself = bool(benches) or _has_gemm_library(tools.linked)
    if own and not runs_gemms_itself:
        return True
    return has_libraries and not (has_run and (runs_gemms_itself or _has_gemm_library(tools.mapped)))


def _has_gemm_library(paths: set[str]) -> bool:
    return any(library_name(path) in KERNEL_FOLDERS for path in paths)


def _loaded(tools: Tools) -> dict[str, str]:
    """By real path, the path under which each was loaded. The loader knows that, and the watcher does not."""
    paths = [*sorted(tools.mapped), *sorted(tools.linked)]
    return dict(zip(tools.look(lookups.real_paths, paths), paths, strict=True)) if paths else {}


def _own_libraries(tools: Tools) -> dict[str, dict[str, str]]:
    """For each place that the build names, in the loader's order: its libraries' real paths, by name."""
    places = [*_entries(tools, "LD_PRELOAD"), *_entries(tools, "LD_LIBRARY_PATH")]
    places += [f"{tools.own.rocm_path}/lib"] if tools.own.rocm_path else []
    return tools.look(lookups.libraries_in, places) if places else {}


def _entries(tools: Tools, name: str) -> list[str]:
    """The paths in one of the build's variables, but for those that the loader or we fill in."""
    entries = re.split("[: ]" if name == "LD_PRELOAD" else ":", tools.own.env.get(name, ""))
    paths = [
        entry for entry in entries if entry and not re.search(r"\$\{?(ORIGIN|LIB|PLATFORM)|\{out\}", entry)
    ]
    # The loader searches for a bare name.
    return [path for path in paths if name != "LD_PRELOAD" or "/" in path]


def _paths_in_variables(tools: Tools) -> Iterator[tuple[str, str]]:
    for name in ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", *TUNING_VARIABLES):
        # A PATH often ends with the usual folders, which need not exist.
        paths = _entries(tools, name)[: 1 if name == "PATH" else None]
        yield from ((name, path) for path in paths if not _is_inherited(name, path))


def _is_inherited(name: str, path: str) -> bool:
    """A build's variable often includes the worker's own value, for which the build does not answer."""
    return path in os.environ.get(name, "").split(os.pathsep)
