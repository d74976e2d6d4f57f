"""hipBLASLt's offline tuning: hipblaslt-bench searches, and a file overrides the library's own choices."""

import dataclasses
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.model.comparisons import TUNING_FILES, TunerName, Tuning
from airflow_rocprof.core.model.datatypes import library_type
from airflow_rocprof.core.model.problem_key import ShapeDetails
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.tuning.tuner import Entry, TuningFile
from airflow_rocprof.core.util.options import as_words, make_options
from airflow_rocprof.core.workloads.base import Workload, WorkloadRun
from airflow_rocprof.core.workloads.bench.passes import OVERRIDE_VARIABLE
from airflow_rocprof.core.workloads.bench.workload import (
    SEARCH_VARIABLE,
    HipblasltBench,
    HipblasltSearch,
)

_VERSION = "Git Version:"
_KEY_PLACES = {"transa": 0, "transb": 1, "m": 4, "n": 5, "k": 6, "batch_count": 3}
_KEY_PLACES |= {"a_type": 17, "b_type": 18, "c_type": 19}
"""The columns by which an entry is matched, with their places in the releases that write no column names."""
_SOLUTION_PLACE = 34
_UNNAMED_WIDTH = 37
_NO_VERSION = "(none)"
_LONGEST_CHECK_SECONDS = 300


class _Probe(HipblasltBench, frozen=True):
    """One call of each shape, to see which solution runs and whether its result is right."""

    def begin(self, benchmark: Benchmark, job: Job) -> WorkloadRun:
        # The program works out its reference on the CPU, which for a large shape may take hours.
        limit = min(job.silence_timeout or _LONGEST_CHECK_SECONDS, _LONGEST_CHECK_SECONDS)
        # The time of one cold call must not set the loops of later rounds.
        return super().begin(benchmark, dataclasses.replace(job, silence_timeout=limit, rounds_dir=None))


class HipblasltTuner:
    name: TunerName = "hipblaslt"
    library = "hipBLASLt"
    workload = HipblasltBench.name
    file = device_file = TUNING_FILES[name]
    spoilers: Collection[str] = (OVERRIDE_VARIABLE, SEARCH_VARIABLE, "HIPBLASLT_TUNING_MODE")
    skipped_solutions: Collection[str] = ("0",)

    def key_of(self, shape: Shape) -> tuple[str, ...]:
        """Releases differ about the compute type, so it parts no shapes here."""
        details = ShapeDetails.of(shape)
        codes = (details.a_type, details.b_type, details.c_type)
        types = (library_type("s" if code == "x" else code) or code for code in codes)
        return _key([*shape.layout, *map(str, (shape.m, shape.n, shape.k, shape.batch)), *types])

    def search(self, options: Mapping[str, Any]) -> Workload:
        return make_options(HipblasltSearch, options, f"the workload {self.workload}")

    def verifier(self, options: Mapping[str, Any]) -> Workload:
        """Sums of small whole numbers are exact, so a sound solution passes whatever its order of adding."""
        return self._probe(options, "--verify", "--initialization", "rand_int")

    def apis(self, options: Mapping[str, Any]) -> dict[str, Workload]:
        """hipBLASLt 7.1.1 and 7.2.4 apply no 16-bit entry to calls through their C++ API."""
        return {name: self._probe(options, "--api_method", api) for name, api in (("C", "c"), ("C++", "cpp"))}

    def _probe(self, options: Mapping[str, Any], *words: str) -> Workload:
        words = (*as_words(options.get("extra_args", [])), *words)
        once = {"repeats": 1, "iters": 1, "cold_iters": 0, "extra_args": list(words)}
        return make_options(_Probe, {**options, **once}, f"the workload {self.workload}")

    def parse(self, text: str) -> TuningFile:
        header, names, entries = "", "", []
        for line in text.split("\n")[:-1]:
            if line.startswith(_VERSION):
                header = f"{line}\n"
            elif "solution_index" in line:
                names = f"{line}\n"
            elif (solution := (cells := _cells(names, line)).get("solution_index", "")).isdecimal():
                entries.append(
                    Entry(f"{names}{line}\n", _key(cells.get(name, "") for name in _KEY_PLACES), solution)
                )
        # A library that was built outside a git checkout has no version.
        return TuningFile(header, header.removeprefix(_VERSION).strip() or _NO_VERSION, entries)

    def deployment(self, file: str) -> dict[str, str]:
        return {OVERRIDE_VARIABLE: file}

    def deploy_commands(self, file: str) -> list[str]:
        folder = "" if file.startswith("/") else '"$PWD"/'
        return [f"export {OVERRIDE_VARIABLE}={folder}{shlex.quote(file)}"]

    def deploy_advice(self, tuning: Tuning) -> str:
        disk = "Keep the file on a local disk, since the library may open it for every GEMM."
        if tuning.library_version == _NO_VERSION:
            return (
                "This hipBLASLt has no git version, so it cannot tell a stale file: after an upgrade it runs "
                "whatever the old indices then name. Remove the file before you upgrade. Keep its first line "
                f"as it is, with the space at its end, or the file is ignored. {disk}"
            )
        return (
            f"The file is for the hipBLASLt with the git version {tuning.library_version}, as its first line "
            f"says. Another may ignore it without a word. {disk}"
        )


HIPBLASLT = HipblasltTuner()


def _key(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple("T" if cell == "C" else cell.replace("_fnuz", "") for cell in cells)


def _cells(header: str, row: str) -> dict[str, str]:
    names, cells = ([cell.strip() for cell in line.split(",")] for line in (header.lower(), row))
    if header:
        return dict(zip(names, cells, strict=True)) if len(names) == len(cells) else {}
    places = _KEY_PLACES | {"solution_index": _SOLUTION_PLACE}
    return {name: cells[place] for name, place in places.items()} if len(cells) == _UNNAMED_WIDTH else {}
