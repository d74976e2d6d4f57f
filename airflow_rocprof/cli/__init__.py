"""The ``airflow-rocprof`` command. Private as Python: the command line is the interface."""

import argparse
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress

from airflow_rocprof import __version__
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.terminal import SafeStream, escaped

# The module of each has configure_NAME(parser), and do_NAME(arguments), which returns the exit status.
COMMANDS = {
    "run": ("questions", "measure a benchmark, and tell what got slower"),
    "ab": ("questions", "tell whether one build is slower than another"),
    "bisect": ("questions", "find the first slow one of several builds"),
    "tune": ("questions", "tune hipBLASLt or TunableOp, and check the tuning file"),
    "split": ("shards", "split a benchmark into shards"),
    "profile": ("shards", "run one shard or one command on one device"),
    "merge": ("profiles", "merge rocpd databases"),
    "package": ("packages", "build an .rpdb package"),
    "verify": ("packages", "check a package against its manifest"),
    "summary": ("profiles", "show statistics per kernel, or where the time went"),
    "timeline": ("profiles", "write a timeline that Perfetto opens"),
    "query": ("profiles", "run read-only SQL on profiles"),
    "compare": ("timings", "tell which shapes got slower"),
    "accept": ("timings", "make a package's timings the new normal"),
    "history": ("timings", "list or plot the times of every night"),
    "rank": ("timings", "list the shapes that are most worth tuning"),
    "logic": ("packages", "make Tensile's library logic from a package"),
    "report": ("packages", "write a package's report as one HTML page"),
    "devices": ("host", "list the usable AMD GPUs"),
    "doctor": ("host", "check this host, and say how to fix it"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="airflow-rocprof", description="Split, profile, package and compare GEMM benchmarks on AMD GPUs."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # A printed path must be the file's own bytes.
    with redirect_stdout(SafeStream(sys.stdout)), redirect_stderr(SafeStream(sys.stderr)):
        return _run(words, commands.choices[words[0]])


def _run(words: list[str], parser: argparse.ArgumentParser) -> int:
    handler = _StandardError()
    logging.getLogger("airflow_rocprof").addHandler(handler)
    logging.getLogger("airflow_rocprof").setLevel(logging.INFO)
    # As an exception, TERM unwinds through the same clean-ups as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        command = configure(words[0], parser)
        return command(_parse(parser, words[1:]))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (RocprofError, OSError) as error:
        print(f"airflow-rocprof {words[0]}: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, RocprofError) else 1
    except KeyboardInterrupt:
        print(f"airflow-rocprof {words[0]}: interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        logging.getLogger("airflow_rocprof").removeHandler(handler)


def configure(name: str, parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    """Add a command's arguments, and return its function. Only that command's module is imported."""
    module = importlib.import_module(f"{__name__}.{COMMANDS[name][0]}")
    getattr(module, f"configure_{name}")(parser)
    parser.set_defaults(usage_error=parser.error)
    command: Callable[[argparse.Namespace], int] = getattr(module, f"do_{name}")
    return command


class _StandardError(logging.Handler):
    """Looks the stream up for each line, since a progress display takes its place for a while."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (line := escaped(self.format(record))) in self._warned:
            return
        if record.levelno >= logging.WARNING:  # A benchmark and each of its shards may have the same notes.
            self._warned.add(line)
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """A parser with a default ``command`` gets all after the first ``--`` there, exactly as it was typed."""
    if parser.get_default("command") is None or "--" not in words:
        return parser.parse_args(words)
    cut = words.index("--")
    return parser.parse_args(words[:cut], argparse.Namespace(command=words[cut + 1 :]))
