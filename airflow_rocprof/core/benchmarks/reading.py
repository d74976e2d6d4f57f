"""Tell a benchmark's format from its content, and read it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from airflow_rocprof.core.benchmarks.bench_logs import COMMAND, FUNCTION, read_log
from airflow_rocprof.core.benchmarks.combining import combine
from airflow_rocprof.core.benchmarks.gemm_csv import is_csv_header, read_csv
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES
from airflow_rocprof.core.benchmarks.options import NO_OPTIONS, ReadOptions
from airflow_rocprof.core.benchmarks.tensile.config import PROBLEMS, TensileConfig
from airflow_rocprof.core.util.csv_table import BARE_ROW
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.memory import collector_paused

Benchmark = TensileConfig | GemmList

_CONFIG = re.compile(
    r"""(?:^\s*|[{,]\s*)["']?(?:BenchmarkProblems|GlobalParameters|TestParameters)["']?\s*:"""
)
_LIBRARY_LOGIC = re.compile(r"(?:- \{?\s*)?MinimumRequiredVersion\s*:")
_TEMPLATE = re.compile(r"(?:Tests|Definitions)\s*:\s*(?:#|$)|include\s*:.*\.yaml")
_BENCH_OUTPUT = re.compile(r",(?:hipblaslt|rocblas)-Gflops,")
_EXACT_LINE = re.compile(r"^[ -]*\{?Exact:", re.MULTILINE)
_CSV_ROW = re.compile(r"[^#]*?\d[ \"]*[,;\t|]")
_FORMATS = "a Tensile config, a hipBLASLt or rocBLAS log, or a CSV with the columns m, n and k"


@collector_paused()
def read_benchmark(files: Path | Sequence[Path], options: ReadOptions = NO_OPTIONS) -> Benchmark:
    """Read a Tensile config, or one or more lists of GEMMs. It has at least one size."""
    paths = [files] if isinstance(files, Path) else files
    if len(paths) == 1:
        return _read_file(paths[0], options)
    lists = {}
    for path in paths:
        if not isinstance(benchmark := _read_file(path, options), GemmList):
            raise InputError(f"{path} is a Tensile config, which cannot be combined with other files.")
        lists[path] = benchmark
    return combine(lists)


def _read_file(path: Path, options: ReadOptions) -> Benchmark:
    try:
        # A log may hold any program's output, so a stray byte is no reason to refuse it.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            read = _choose_reader(file, path)
            file.seek(0)
            return read(file, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error


def _choose_reader(file: TextIO, path: Path) -> Callable[[TextIO, Path], Benchmark]:
    """A config may hold any other key. Of other files, the first line that belongs to a format decides."""
    if any(PROBLEMS in line and _CONFIG.search(line.partition("#")[0]) for line in file):
        return _read_config
    file.seek(0)
    is_empty, has_bare_rows = True, False
    for number, line in enumerate(file, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        _refuse_lookalike(line, f"{path}, line {number}")
        if _CONFIG.search(line):
            return _read_config
        if COMMAND.search(line) or FUNCTION.search(line):
            return read_log
        if is_csv_header(line):
            return _read_csv
        has_bare_rows |= is_empty and bool(BARE_ROW.match(line))
        is_empty = False
    if has_bare_rows:
        return _read_csv
    if is_empty:
        raise InputError(f"{path} is empty. Give {_FORMATS}.")
    raise InputError(f"{path} is not a benchmark: no line has {PROBLEMS} or a GEMM. Give {_FORMATS}.")


def _refuse_lookalike(line: str, place: str) -> None:
    if "\0" in line:
        raise InputError(f"{place}: this is not UTF-8 text. Give {_FORMATS}.")
    if _BENCH_OUTPUT.search(line):
        raise InputError(f"{place}: this is what a bench tool prints. Give {_FORMATS}.")
    if _LIBRARY_LOGIC.match(line):
        raise InputError(
            f"{place}: this is a library logic file, which Tensile writes after tuning. "
            "Give the benchmark config, the file with BenchmarkProblems."
        )
    if _TEMPLATE.match(line):
        raise InputError(
            f"{place}: this is a test-suite template, which only its library's source tree can expand. "
            "Give a log of the calls instead (HIPBLASLT_LOG_MASK=64 or ROCBLAS_LAYER=4 writes one), "
            "or a CSV with the columns m, n and k."
        )


def _read_config(file: TextIO, path: Path) -> TensileConfig:
    text = file.read()
    # Parsing a million lines of YAML only to refuse them would take a minute.
    for count, exact in enumerate(_EXACT_LINE.finditer(text), 1):
        if count > MAX_SIZES:
            line = text.count("\n", 0, exact.start()) + 1
            raise InputError(f"{path}, line {line}: {TOO_MANY_SIZES}")
    return TensileConfig.parse(text, path)


def _read_csv(file: TextIO, path: Path) -> GemmList:
    # Counting the rows is far faster than reading them.
    rows = set()
    for number, line in enumerate(file, 1):
        if _CSV_ROW.match(line):
            rows.add(line)
        if len(rows) > MAX_SIZES:
            raise InputError(f"{path}, line {number}: {TOO_MANY_SIZES}")
    file.seek(0)
    return read_csv(file, path)
