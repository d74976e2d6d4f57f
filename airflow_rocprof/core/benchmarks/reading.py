"""Find a benchmark's files, tell each one's format from its content, and read them as one."""

import copy
import csv
import dataclasses
import functools
import gc
import gzip
import io
import operator
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from airflow_rocprof.core.benchmarks import aiter, gemm_csv, logs, pytorch, tunableop, tuner_lists
from airflow_rocprof.core.benchmarks.gemm_list import CallTally, GemmList, NoGemmsError
from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES, read_whole, screen_text
from airflow_rocprof.core.benchmarks.model_config import (
    MODEL_FILE,
    MODEL_START,
    MODELOPT_FILE,
    read_model_config,
)
from airflow_rocprof.core.benchmarks.options import NO_OPTIONS, ReadOptions
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.benchmarks.tensile.config import PROBLEMS, TensileConfig
from airflow_rocprof.core.benchmarks.trace import TRACE_START, read_trace
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.util.csv_table import BARE_ROW, RowError
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import (
    Inputs,
    Location,
    flatten,
    join,
    location_of,
    name_of,
    parent_of,
)
from airflow_rocprof.core.util.store import Store, matches

FORMATS = (
    "a model's config.json, a Tensile config, a log of hipBLASLt, rocBLAS or aiter, a tuning file, "
    "a PyTorch trace, or a CSV with the columns m, n and k"
)
BENCH_OUTPUT = re.compile(r",(?:hipblaslt|rocblas)-Gflops,")
_RECORD_THE_CALLS = "Give a log of the calls instead (HIPBLASLT_LOG_MASK=64 or ROCBLAS_LAYER=4 writes one)"
_NO_SIZES = f"which names kernels but not their sizes. {_RECORD_THE_CALLS}, or a PyTorch trace."

_LOOKALIKES = {
    r"^SQLite format 3\0": f"this is an SQLite database, such as a rocpd file, {_NO_SIZES}",
    r"\0": f"this is not UTF-8 text. Give {FORMATS}.",
    r"Kernel_?Name.*(?:Start_Timestamp|BeginNs|Counter_Name)|Calls\W+TotalDurationNs": (
        f"this is a CSV of rocprofv3, {_NO_SIZES}"
    ),
    r'"rocprofiler-sdk-tool"': f"this is the JSON of rocprofv3, {_NO_SIZES}",
    r"^(?:- \{?\s*)?MinimumRequiredVersion\s*:": (
        "this is a library logic file, which Tensile writes after tuning. "
        "Give the benchmark config, the file with BenchmarkProblems."
    ),
    r"^(?:ProblemType\s*:|- \{?(?:Exact|Range)\s*:)": (
        "this is one of the two files of Tensile's alternate format (--alternate-format). Give one config "
        "with BenchmarkProblems, which has the ProblemType, the ForkParameters and the sizes."
    ),
    r"^(?:(?:Tests|Definitions)\s*:\s*(?:#|$)|include\s*:.*\.yaml)": (
        "this is a test-suite template, which only its library's source tree can expand. "
        f"{_RECORD_THE_CALLS}, or a CSV with the columns m, n and k."
    ),
}

T = TypeVar("T")
Benchmark = TensileConfig | GemmList
Reader = Callable[[Source], Benchmark]

_CONFIG = re.compile(
    r"""(?:^\s*|[{,]\s*)["']?(?:BenchmarkProblems|GlobalParameters|TestParameters)["']?\s*:"""
)
_CSV_ROW = re.compile(r"[^#]*?\d[ \"]*[,;\t|]")
# Every header of a CSV of GEMMs has a column K. Most lines of a log are spared a closer look.
_MAY_BE_HEADER = re.compile(r"(?<![A-Za-z0-9])[Kk](?![A-Za-z0-9])")
_GZIP_START = b"\x1f\x8b"
_START_LENGTH = 65536

# Each with what tells that a line belongs to its format. The first that fits wins.
_LINE_READERS: dict[Reader, Callable[[str], object]] = {
    tunableop.read_tunableop: tunableop.TUNABLEOP_ROW.match,
    tuner_lists.read_tuning_file: tuner_lists.TUNING_LINE.match,
    logs.read_log: logs.is_log_line,
    tuner_lists.read_triton: tuner_lists.TRITON_KEY.search,
}
_CSV_READERS: dict[Reader, Callable[[str], object]] = {
    pytorch.read_tracelens: pytorch.TRACELENS_CSV.is_header,
    gemm_csv.read_keyed_csv: gemm_csv.KEYED_CSV.is_header,
    tuner_lists.read_gemm_tune: tuner_lists.GEMM_TUNE_CSV.is_header,
    tuner_lists.read_transformer_engine: tuner_lists.TRANSFORMER_ENGINE_CSV.is_header,
    aiter.read_aiter: aiter.is_aiter_header,
    gemm_csv.read_csv: gemm_csv.PLAIN_CSV.is_header,
}


def find_files(benchmark: Inputs, store: Store) -> list[str]:
    """Each file once. A name that matches nothing stays, so that reading it tells the user."""
    found = [file for pattern in flatten(benchmark) for file in matches(store, pattern) or [str(pattern)]]
    if not found:
        raise InputError("The benchmark is an empty list. Name at least one file.")
    return _each_once((config_if_model(file, store) for file in found), store.place)


def config_if_model(location: Location, store: Store) -> str:
    """Of a model's folder we want only the config, and not its weights."""
    return config if store.exists(config := join(location, MODEL_FILE)) else str(location)


def fetch_file(file: str, store: Store, only: Callable[[str], bool] = lambda name: True) -> Path:
    """Like ``Store.fetch``, but a model's config comes with the other file that its reader looks for."""
    if name_of(file) == MODEL_FILE and store.exists(join(folder := parent_of(file), MODELOPT_FILE)):
        return store.fetch(folder, only=lambda name: name in (MODEL_FILE, MODELOPT_FILE)) / MODEL_FILE
    return store.fetch(file, only=only)


def _each_once(names: Iterable[T], place: Callable[[T], Path]) -> list[T]:
    """A file may be named through a link, by a relative and an absolute path, or by its package."""
    first: dict[object, T] = {}
    for name in names:
        try:
            status = list_file(place(name)).stat()
            first.setdefault((status.st_dev, status.st_ino), name)
        except OSError:  # It is missing, or still in its store.
            first.setdefault(place(name), name)
    return list(first.values())


def list_file(path: Path) -> Path:
    """A package lists its GEMMs in its measurements, and a model's folder in its config."""
    return next((path / name for name in (MEASUREMENTS_FILE, MODEL_FILE) if (path / name).is_file()), path)


def default_name(paths: Sequence[Path]) -> str:
    """A file's stem. For several, their common start, without the ranks or process ids that follow it."""
    stems = [stem_of(path.parent / path.name.removesuffix(".gz")) for path in paths]
    if len(stems) == 1:
        return stems[0]
    start = os.path.commonprefix(stems)  # noqa: RUF071 - these are names, not paths
    return start.rstrip("0123456789_-. ") or stems[0]


def stem_of(path: Path) -> str:
    """A model's config goes by the name of its folder."""
    if path.name != MODEL_FILE:
        return path.stem
    folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 - without following the cache's links
    # Hugging Face's cache has models--OWNER--NAME/snapshots/COMMIT/config.json.
    return (
        folder.parents[1].name.rpartition("--")[2]
        if folder.parent.name == "snapshots"
        else folder.name or path.stem
    )


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsing makes millions of objects and no garbage. Scanning them again and again doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@collector_paused()
def read_benchmark(files: Path | Sequence[Path], options: ReadOptions = NO_OPTIONS) -> Benchmark:
    """Read a Tensile config, or one or more lists of GEMMs. It has at least one size."""
    paths = _each_once([files] if isinstance(files, Path) else files, Path)
    benchmark = _read_file(paths[0], options) if len(paths) == 1 else _read_lists(paths, options)
    if isinstance(benchmark, GemmList) and benchmark.coverage:
        return dataclasses.replace(benchmark, notes=[*benchmark.coverage.notes(), *benchmark.notes])
    return benchmark


def _read_lists(paths: Sequence[Path], options: ReadOptions) -> GemmList:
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
            raise InputError(
                f"{location_of(path)} is a Tensile config, which cannot be combined with other files."
            )
        lists[path] = benchmark
    return _combine(lists, without_gemms)


def _combine(lists: Mapping[Path, GemmList], without_gemms: Sequence[str]) -> GemmList:
    """Add up the calls. Logs of one library stay a log, and any other mix becomes a CSV."""
    file_of_format = {each.format: path for path, each in lists.items()}
    if {"hipblaslt", "rocblas"} <= file_of_format.keys():
        first, second = (location_of(file_of_format[name]) for name in ("hipblaslt", "rocblas"))
        raise InputError(
            f"{first} has calls of hipBLASLt and {second} "
            "of rocBLAS, which different tools measure. Make them two benchmarks."
        )
    shard_format = "csv" if "csv" in file_of_format else next(iter(file_of_format))
    tally = CallTally()
    files_of_note: dict[str, list[str]] = {}
    for path, each in lists.items():
        for note in each.notes:
            files_of_note.setdefault(note, []).append(path.name)
        try:
            for call in each.calls:
                if shard_format == "csv":
                    tally.add_shape(call.shape, call.call_count, call.label)
                else:
                    tally.add(copy.copy(call), call.identity)
        except RowError as error:
            raise InputError(f"{location_of(path)}: {error}") from None
    notes = [
        note if len(files) == len(lists) else f"{', '.join(files)}: {note}"
        for note, files in files_of_note.items()
    ]
    if without_gemms:
        notes.append(f"These files have no GEMM: {', '.join(without_gemms)}.")
    coverages = [each.coverage for each in lists.values() if each.coverage]
    return GemmList(
        shard_format,
        tally.calls,
        sum(each.skipped_lines for each in lists.values()),
        notes,
        "+".join(sorted({each.origin or each.format for each in lists.values()})),
        functools.reduce(operator.add, coverages) if coverages else None,
    )


def _read_file(path: Path, options: ReadOptions) -> Benchmark:
    path = list_file(path)
    try:
        with path.open("rb") as file:
            content = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_START) else file
            # A log may hold any program's output, so a stray byte is no reason to refuse it.
            with io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as text:
                return _read_source(Source(path, text, options))
    except OSError as error:
        raise InputError(f"{location_of(path)}: {error.strerror or error}.") from error
    except (EOFError, zlib.error) as error:
        raise InputError(f"{location_of(path)}: this gzip file is cut short or damaged: {error}.") from error


def _read_source(source: Source) -> Benchmark:
    try:
        read = _choose_reader(source)
        if read in _CSV_READERS:
            _refuse_too_many_rows(source)
        source.text.seek(0)
        source.line = 0
        return read(source)
    except (RowError, csv.Error) as error:
        raise source.error(error) from None


def _choose_reader(source: Source) -> Reader:
    # These formats are told by their start, since they may be one line of a gigabyte.
    start = source.text.read(_START_LENGTH)
    if TRACE_START.match(start):
        return read_trace
    if MODEL_START.match(start):
        return read_model_config
    if start.startswith(("SQLite", '{"rocprof')):
        _refuse_lookalike(start)
    source.text.seek(0)
    words = screen_text(source.text.buffer, source.path, (PROBLEMS, aiter.AITER_WORDS))
    # A config may hold any other key, so this one is looked for first.
    if PROBLEMS in words and any(
        PROBLEMS in line and _CONFIG.search(line.partition("#")[0]) for line in source.lines()
    ):
        return _read_config
    read = _reader_of_lines(source)
    if read is logs.read_log and aiter.AITER_WORDS in words:
        source.note("aiter's own lines are passed over. To read those, put them in a file of their own.")
    return read


def _reader_of_lines(source: Source) -> Reader:
    """The first line that belongs to a format decides."""
    is_empty, bench_output_at = True, 0
    fallback: Reader | None = None
    lines = source.lines()
    for line in lines:
        _refuse_lookalike(line)
        if aiter.AITER_LINE.search(line):
            # Its lines come first in a server's log, but only the libraries count their calls.
            return logs.read_log if any(map(logs.is_log_line, lines)) else aiter.read_aiter_log
        if BENCH_OUTPUT.search(line):
            # It looks like a CSV, and a log may start with it.
            bench_output_at = bench_output_at or source.line
        elif _CONFIG.search(line):
            fallback = _read_config
        elif reader := _reader_of_line(line):
            is_aiters = reader is gemm_csv.read_csv and aiter.is_named_by_aiter(source.path, line)
            return aiter.read_aiter if is_aiters else reader
        elif is_empty and BARE_ROW.match(line):
            fallback = gemm_csv.read_csv
        is_empty = False
    if bench_output_at:
        raise source.error(f"this is what a bench tool prints. Give {FORMATS}.", bench_output_at)
    if fallback:
        return fallback
    if is_empty:
        raise NoGemmsError(f"{location_of(source.path)} is empty. Give {FORMATS}.")
    raise InputError(
        f"{location_of(source.path)} is not a benchmark: no line has {PROBLEMS} or a GEMM. Give {FORMATS}."
    )


def _reader_of_line(line: str) -> Reader | None:
    readers = _LINE_READERS | _CSV_READERS if _MAY_BE_HEADER.search(line) else _LINE_READERS
    return next((reader for reader, fits in readers.items() if fits(line)), None)


def _refuse_lookalike(line: str) -> None:
    for pattern, message in _LOOKALIKES.items():
        if re.search(pattern, line):
            raise RowError(message)


def _read_config(source: Source) -> TensileConfig:
    return TensileConfig.parse(read_whole(source.text, source.path), source.path)


def _refuse_too_many_rows(source: Source) -> None:
    """Counting the rows is far faster than reading them."""
    rows = set()
    for line in filter(_CSV_ROW.match, source.lines()):
        rows.add(line)
        if len(rows) > MAX_SIZES:
            raise RowError(TOO_MANY_SIZES)
