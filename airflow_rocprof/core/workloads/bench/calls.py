"""A shape as a call of a benchmark program: what it computes, and how it is run and timed."""

import re
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from airflow_rocprof.core.benchmarks import Benchmark, GemmList
from airflow_rocprof.core.benchmarks.calls import is_silent_on_atomics
from airflow_rocprof.core.benchmarks.log_lines import HIPBLASLT_CHOICES
from airflow_rocprof.core.model.problem_key import is_off
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import PROGRAM_LOOPS, Loops, chosen_loops, window_loops
from airflow_rocprof.core.workloads.bench.arguments import hipblaslt_options, rocblas_options
from airflow_rocprof.core.workloads.bench.program import Options, Program

MIB = 2**20
_ROTATING_MIB = 512
"""Twice the last cache of an MI300X, and what AMD's own tuning takes."""

_SWITCHES = ("flush", "use_gpu_timer", "v")
_HIPBLASLT_SETTINGS = (
    *("initialization", "workspace", "rotating", "flush", "use_gpu_timer"),
    *("api_method", "algo_method", "requested_solution", "skip_slow_solution_ratio"),
)
_ROCBLAS_ROTATION = ("flush_memory_size", "flush_batch_count")
_ROCBLAS_SETTINGS = ("initialization", "workspace", "api", *_ROCBLAS_ROTATION)
_KNOWN_TO_METHOD = (
    *("initialization", "rotating", "flush", "use_gpu_timer", "flush_memory_size", "flush_batch_count"),
    *("algo", "algo_method", "requested_solution", "solution_index", "adaptive", "v", "print_kernel_info"),
)
_OTHER_NAMES = {"requested_solution_num": "requested_solution", "user_allocated_workspace": "workspace"}
_CAN_BE_TURNED_OFF = ("rotating", "use_gpu_timer", "flush_memory_size")

_SECONDS_PER_SOLUTION = 0.05
"""By the model, since a pilot would search too. The program's own 2,000 calls take hours on a large shape."""
_NOT_IN_A_SEARCH = ("requested_solution", "solution_index", "v")
"""``-v`` adds columns to the entry, for which some libraries skip it. The check verifies the winner."""
_SKIP_SLOW = "skip_slow_solution_ratio"


class BenchCall(msgspec.Struct, frozen=True):
    shape: Shape
    options: Options

    def changed(self, options: Options, without: tuple[str, ...] = ()) -> Self:
        kept = {name: value for name, value in self.options.items() if name not in without}
        return type(self)(self.shape, kept | options)

    @property
    def needs_loops(self) -> bool:
        """Whether the user has left the number of calls, or of warm-up calls, to us."""
        return "adaptive" not in self.options and any(name not in self.options for name in Loops._fields)

    @property
    def call_count(self) -> int:
        """How often one process makes the call, warm-up included."""
        return sum(PROGRAM_LOOPS._replace(**chosen_loops(self.options)))

    @property
    def searches(self) -> bool:
        """Whether it tries several solutions."""
        return self.options.get("algo_method") == "all" or self.options.get("requested_solution", 1) != 1


def logged_fields(benchmark: Benchmark, program: Program) -> dict[Shape, Mapping[str, Any]]:
    """Each shape's first call, if the benchmark is a log of this program's library."""
    if isinstance(benchmark, GemmList) and program.name.startswith(benchmark.format):
        return {call.shape: call.fields for call in reversed(benchmark.calls)}
    return {}


def make_call(
    shape: Shape, program: Program, logged: Mapping[str, Any], *, keep_solution: bool = False
) -> BenchCall:
    """The shape, with the log's own settings. Raises ``UnsupportedShapeError``."""
    if program.is_rocblas:
        function = logged.get("rocblas_function") or logged.get("function")
        by_default = program.allows_atomics and is_silent_on_atomics(logged)
        options = rocblas_options(shape, program, str(function or ""), atomics_unless_said=by_default)
    else:
        options = hipblaslt_options(shape, program)
    options |= _settings(logged, _ROCBLAS_SETTINGS if program.is_rocblas else _HIPBLASLT_SETTINGS)
    if options.get("algo_method") == "index":
        del options["algo_method"]
    if keep_solution and (index := logged_solution(logged)) is not None:
        options |= {"algo": 1} if program.is_rocblas else {"algo_method": "index"}
        options["solution_index"] = index
    if not program.is_rocblas and program.takes("print_kernel_info"):
        options["print_kernel_info"] = True
    return BenchCall(shape, options)


def logged_solution(logged: Mapping[str, Any]) -> int | None:
    """The index of the solution that a log names. To rocBLAS, 0 means its own choice."""
    index = logged.get("solution_index")
    if not isinstance(index, int):
        return None
    if "algo_method" in logged:
        return index if logged["algo_method"] in (2, "index") and index >= 0 else None
    return index or None if "rocblas_function" in logged else None


def steady_options(program: Program, given: Options) -> Options:
    """What keeps a timing clear of the cache and of the host, where this version has it."""
    wanted: Options = {"rotating": _ROTATING_MIB, "use_gpu_timer": True}
    if program.is_rocblas:
        wanted = {} if "flush_batch_count" in given else {"flush_memory_size": _ROTATING_MIB * MIB}
    wanted["initialization"] = "hpl"  # Said, so that a call gets the same data alone as in a batch.
    return {name: value for name, value in wanted.items() if program.takes(name) and name not in given}


def in_effect(options: Options, program: Program) -> Options:
    """Without switches that are off, which cannot be given as 0, and what the program would pass over."""
    if program.is_rocblas and "_ex" not in options["f"]:  # Only the _ex functions rotate their matrices.
        options = {name: value for name, value in options.items() if name not in _ROCBLAS_ROTATION}
    kept = {name: value for name, value in options.items() if not (name in _SWITCHES and is_off(value))}
    return kept | {name: True for name in kept if name in _SWITCHES}


def method_of(call: BenchCall, window: float, extra: Options) -> str:
    """The way of timing, which ends the ``method`` column. Timings that differ in it are not compared.

    :param extra: The user's further arguments. One that we do not know may change anything, so it is named.
    """
    options = call.options
    if "adaptive" in options:
        length = "adaptive"
    else:
        length = f"{options['iters']}calls" if "iters" in options else f"{window:g}s"
    if options.get("flush_batch_count", 1) != 1:
        cache = f"rotating{options['flush_batch_count']}copies"
    else:
        memory = options.get("flush_memory_size")
        mib = memory // MIB if isinstance(memory, int) else options.get("rotating")
        cache = f"rotating{mib}" if mib else "hot"
    parts = [length, cache, "gpu-timer" if "use_gpu_timer" in options else "host-timer"]
    marks = {"flush": "flush" in options, "pinned": "solution_index" in options, "best": call.searches}
    parts += [mark for mark, applies in marks.items() if applies]
    if (data := options.get("initialization", "hpl")) != "hpl":
        parts.append(str(data))
    return "+".join(parts + sorted(name for name in extra if name not in _KNOWN_TO_METHOD))


def _settings(logged: Mapping[str, Any], names: tuple[str, ...]) -> Options:
    """In logs that the library wrote, which have ``iters: 0``, zero means unset."""
    fields = {_OTHER_NAMES.get(name, name): value for name, value in logged.items()}
    by_hand = fields.get("iters") != 0
    settings: Options = {
        name: fields[name]
        for name in names
        if name in fields and (not is_off(fields[name]) or (by_hand and name in _CAN_BE_TURNED_OFF))
        if re.fullmatch(r"-?\d+(\.\d+)?|\w+", str(fields[name]), re.ASCII)
    }
    for name, words in HIPBLASLT_CHOICES.items():
        if name in settings:
            settings[name] = dict(enumerate(words)).get(settings[name], settings[name])
    if settings.get("flush_batch_count") == 1:
        del settings["flush_batch_count"]
    if not all(is_off(fields.get(name)) for name in ("verify", "norm_check", "allclose_check")):
        settings["v"] = True
    return settings | chosen_loops(fields)


def as_search(call: BenchCall, program: Program) -> BenchCall:
    defaults: dict[str, float] = window_loops(model_seconds(call.shape), _SECONDS_PER_SOLUTION)._asdict()
    if _SKIP_SLOW in program.options:
        defaults[_SKIP_SLOW] = 0.8  # As in AMD's QuickTune.
    adaptive = (name for name in call.options if name.startswith("adaptive"))  # It refuses our loops.
    search = call.changed({"algo_method": "all"}, without=(*_NOT_IN_A_SEARCH, *adaptive))
    return BenchCall(call.shape, defaults | search.options)
