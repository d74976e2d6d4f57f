"""The ``airflow-rocprof`` command. Private as Python: the command line is the interface."""

import argparse
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from airflow_rocprof import __version__
from airflow_rocprof.core.util.errors import RocprofError

# Each has a module of its name with configure(parser) and main(arguments) -> exit status.
_COMMANDS = {
    "run": "run the whole pipeline on a private Airflow",
    "ab": "tell whether one build is slower than another",
    "bisect": "find the first slow one of several builds",
    "tune": "tune hipBLASLt, and check the tuning file",
    "split": "split a benchmark into shards",
    "profile": "run one shard or one command on one device",
    "merge": "merge rocpd databases",
    "package": "build an .rpdb package",
    "verify": "check a package against its manifest",
    "summary": "show statistics per kernel",
    "query": "run read-only SQL on profiles",
    "compare": "tell which shapes got slower",
    "accept": "make a package's timings the new normal",
    "history": "list or plot the times of every night",
    "rank": "list the shapes that are most worth tuning",
    "logic": "make Tensile's library logic from a package",
    "report": "write a package's report as one HTML page",
    "devices": "list the usable AMD GPUs",
    "doctor": "check this host, and say how to fix it",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="airflow-rocprof", description="Split, profile, package and compare GEMM benchmarks on AMD GPUs."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
    if not words or words[0] not in _COMMANDS:
        parser.parse_args(words)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # A printed path must be the file's own bytes.
    handler = logging.StreamHandler(sys.stderr)
    logging.getLogger("airflow_rocprof").addHandler(handler)
    logging.getLogger("airflow_rocprof").setLevel(logging.INFO)
    # As an exception, TERM unwinds through the same clean-ups as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        # Only the chosen command is imported, so that each starts at once.
        command = importlib.import_module(f"{__name__}.{words[0]}")
        command.configure(commands.choices[words[0]])
        return int(command.main(_parse(commands.choices[words[0]], words[1:])))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (RocprofError, OSError) as error:
        print(f"airflow-rocprof {words[0]}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"airflow-rocprof {words[0]}: interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        logging.getLogger("airflow_rocprof").removeHandler(handler)


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """A parser with a default ``command`` gets all after the first ``--`` there, exactly as it was typed."""
    if parser.get_default("command") is None or "--" not in words:
        return parser.parse_args(words)
    cut = words.index("--")
    return parser.parse_args(words[:cut], argparse.Namespace(command=words[cut + 1 :]))
