"""Tell a benchmark's format from its content, and read it."""

import dataclasses
import gzip
import io
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, TextIO, cast

from airflow_rocprof.core.benchmarks.aiter import is_aiter_header, is_named_by_aiter, read_aiter
from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.combining import combine
from airflow_rocprof.core.benchmarks.files import list_file
from airflow_rocprof.core.benchmarks.gemm_csv import is_csv_header, read_csv
from airflow_rocprof.core.benchmarks.gemm_list import GemmList, NoGemmsError
from airflow_rocprof.core.benchmarks.gemm_tune import is_gemm_tune_header, read_gemm_tune
from airflow_rocprof.core.benchmarks.keyed_csv import is_keyed_header, read_keyed_csv
from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES
from airflow_rocprof.core.benchmarks.logs.reader import is_log_line, read_log
from airflow_rocprof.core.benchmarks.lookalikes import BENCH_OUTPUT, FORMATS, refuse_lookalike
from airflow_rocprof.core.benchmarks.options import NO_OPTIONS, ReadOptions
from airflow_rocprof.core.benchmarks.pytorch.trace import TRACE_START, read_trace
from airflow_rocprof.core.benchmarks.pytorch.tracelens import is_tracelens_header, read_tracelens
from airflow_rocprof.core.benchmarks.pytorch.tunableop import TUNABLEOP_ROW, read_tunableop
from airflow_rocprof.core.benchmarks.tensile.config import PROBLEMS, TensileConfig
from airflow_rocprof.core.benchmarks.triton import TRITON_KEY, read_triton
from airflow_rocprof.core.util.csv_table import BARE_ROW
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.memory import collector_paused
from airflow_rocprof.core.util.printable import without_colours

Benchmark = TensileConfig | GemmList
Reader = Callable[[TextIO, Path, Assumptions], Benchmark]

_CONFIG = re.compile(
    r"""(?:^\s*|[{,]\s*)["']?(?:BenchmarkProblems|GlobalParameters|TestParameters)["']?\s*:"""
)
_EXACT_LINE = re.compile(r"^[ -]*\{?Exact:", re.MULTILINE)
_CSV_ROW = re.compile(r"[^#]*?\d[ \"]*[,;\t|]")
# Every header of a CSV of GEMMs has a column K. Most lines of a log are spared a closer look.
_MAY_BE_HEADER = re.compile(r"(?<![A-Za-z0-9])[Kk](?![A-Za-z0-9])")
_GZIP_START = b"\x1f\x8b"
_BOM = "\ufeff"
_START_BYTES = 65536

# Each with what tells that a line belongs to its format. The first that fits wins.
_LINE_READERS: list[tuple[Callable[[str], object], Reader]] = [
    (TUNABLEOP_ROW.match, read_tunableop),
    (is_log_line, read_log),
    (TRITON_KEY.search, read_triton),
]
_CSV_READERS: list[tuple[Callable[[str], object], Reader]] = [
    (is_tracelens_header, read_tracelens),
    (is_keyed_header, read_keyed_csv),
    (is_gemm_tune_header, read_gemm_tune),
    (is_aiter_header, read_aiter),
    (is_csv_header, read_csv),
]


@collector_paused()
def read_benchmark(files: Path | Sequence[Path], options: ReadOptions = NO_OPTIONS) -> Benchmark:
    """Read a Tensile config, or one or more lists of GEMMs. It has at least one size."""
    paths = [files] if isinstance(files, Path) else files
    if len(paths) == 1:
        return _read_file(paths[0], options)
    lists, without_gemms = {}, []
    for path in paths:
        try:
            benchmark = _read_file(path, options)
        except NoGemmsError:
            without_gemms.append(path.name)
            if len(without_gemms) == len(paths):
                raise
            continue
        if not isinstance(benchmark, GemmList):
            raise InputError(f"{path} is a Tensile config, which cannot be combined with other files.")
        lists[path] = benchmark
    return combine(lists, without_gemms)


def _read_file(path: Path, options: ReadOptions) -> Benchmark:
    path, assumptions = list_file(path), Assumptions(options)
    try:
        with path.open("rb") as file:
            is_gzipped = file.peek().startswith(_GZIP_START)
            content = cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if is_gzipped else file
            benchmark = _read_content(content, path, assumptions)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path}: this gzip file is cut short or damaged: {error}.") from error
    if isinstance(benchmark, GemmList):
        return dataclasses.replace(benchmark, notes=assumptions.notes())
    return benchmark


def _read_content(content: IO[bytes], path: Path, assumptions: Assumptions) -> Benchmark:
    # A trace may be one line of a gigabyte.
    start = content.read(_START_BYTES).decode(errors="replace")
    if TRACE_START.match(start.removeprefix(_BOM)):
        content.seek(len(_BOM.encode()) if start.startswith(_BOM) else 0)
        return read_trace(content, path, assumptions)
    if start.startswith(("SQLite", '{"rocprof')):  # These may be huge too.
        refuse_lookalike(start, path, 1)
    content.seek(0)
    # A log may hold any program's output, so a stray byte is no reason to refuse it.
    with io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as file:
        read = _choose_reader(file, path)
        if any(read is reader for _, reader in _CSV_READERS):
            _refuse_too_many_rows(file, path)
        file.seek(0)
        return read(file, path, assumptions)


def _choose_reader(file: TextIO, path: Path) -> Reader:
    """A config may hold any other key. Of other files, the first line that belongs to a format decides."""
    if any(PROBLEMS in line and _CONFIG.search(line.partition("#")[0]) for line in file):
        return _read_config
    file.seek(0)
    is_empty, bench_output_at = True, 0
    fallback: Reader | None = None
    for number, line in enumerate(map(without_colours, file), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        refuse_lookalike(line, path, number)
        if BENCH_OUTPUT.search(line):
            # It looks like a CSV, and a log may start with it.
            bench_output_at = bench_output_at or number
        elif _CONFIG.search(line):
            fallback = _read_config
        elif reader := _reader_of_line(line):
            return read_aiter if reader is read_csv and is_named_by_aiter(path, line) else reader
        elif is_empty and BARE_ROW.match(line):
            fallback = read_csv
        is_empty = False
    if bench_output_at:
        raise InputError(f"{path}, line {bench_output_at}: this is what a bench tool prints. Give {FORMATS}.")
    if fallback:
        return fallback
    if is_empty:
        raise NoGemmsError(f"{path} is empty. Give {FORMATS}.")
    raise InputError(f"{path} is not a benchmark: no line has {PROBLEMS} or a GEMM. Give {FORMATS}.")


def _reader_of_line(line: str) -> Reader | None:
    readers = _LINE_READERS + _CSV_READERS if _MAY_BE_HEADER.search(line) else _LINE_READERS
    return next((reader for fits, reader in readers if fits(line)), None)


def _read_config(file: TextIO, path: Path, assumptions: Assumptions) -> TensileConfig:
    text = file.read()
    # Parsing a million lines of YAML only to refuse them would take a minute.
    for count, exact in enumerate(_EXACT_LINE.finditer(text), 1):
        if count > MAX_SIZES:
            line = text.count("\n", 0, exact.start()) + 1
            raise InputError(f"{path}, line {line}: {TOO_MANY_SIZES}")
    return TensileConfig.parse(text, path)


def _refuse_too_many_rows(file: TextIO, path: Path) -> None:
    """Counting the rows is far faster than reading them."""
    file.seek(0)
    rows = set()
    for number, line in enumerate(file, 1):
        if _CSV_ROW.match(line):
            rows.add(line)
        if len(rows) > MAX_SIZES:
            raise InputError(f"{path}, line {number}: {TOO_MANY_SIZES}")
