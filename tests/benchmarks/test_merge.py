"""The targets of merge and summary, on the recorded profiles grown to size."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from statistics import fmean
from typing import NamedTuple

import pytest

from tests.profiles import dispatches_in, rows
from tests.support import COMMAND, SHARED, recorded

TRIES = 3

# A child's peak memory starts at its parent's, so a small process stands between pytest and the command.
REPORT_USAGE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def grow(folder, files, dispatches):
    recorded("rocpd")
    script = SHARED / "tools" / "grow_profiles.py"
    subprocess.run([sys.executable, script, folder, str(files), str(dispatches)], check=True)
    os.sync()
    return folder


def run(*arguments):
    command = [sys.executable, "-c", REPORT_USAGE, COMMAND, *arguments]
    return Usage(*map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()))


def run_merge(inputs, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return run("merge", *inputs, "--out", folder / "merged.db")


def seconds_of(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def vacuum_seconds(inputs, folder):
    def vacuum():
        for number, database in enumerate(inputs.rglob("*.db")):
            with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as db:
                db.execute("VACUUM INTO ?", (str(folder / f"{number}.db"),))

    folder.mkdir()
    seconds = seconds_of(vacuum)
    shutil.rmtree(folder)
    return seconds


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    yield grow(folder, 8, 100_000)
    shutil.rmtree(folder)


@pytest.fixture
def work(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_merge_keeps_up_with_vacuum_into(large, work):
    pairs = [(vacuum_seconds(large, work / "copies"), run_merge([large], work / "out")) for _ in range(TRIES)]
    vacuum, merge = min(pair[0] for pair in pairs), min(pair[1].seconds for pair in pairs)

    print(
        f"\n8 x 100,000 dispatches: merge {merge:.2f} s, VACUUM INTO {vacuum:.2f} s, {merge / vacuum:.2f} x"
    )
    assert dispatches_in(work / "out/merged.db") >= 800_000
    assert merge <= 2.5 * vacuum


def test_memory_does_not_grow_with_the_rows(large, work):
    small = run_merge([grow(work / "small", 8, 10_000)], work / "out").megabytes
    full = run_merge([large], work / "out").megabytes

    print(f"\nPeak memory: {full:.0f} MB, and {small:.0f} MB with ten times fewer rows")
    assert full < 150
    assert full < 1.25 * small


def test_time_is_linear_in_the_number_of_files(work):
    files = sorted(grow(work / "inputs", 2500, 1).rglob("*.db"))
    # The mean over all tenths: one short run would show the machine's mood more than our speed.
    tenths = [run_merge(files[start : start + 250], work / f"few{start}") for start in range(0, 2500, 250)]
    few = fmean(usage.seconds for usage in tenths)
    many = run_merge(files, work / "many")

    print(
        f"\n2,500 files {many.seconds:.1f} s ({many.megabytes:.0f} MB), 250 files {few:.1f} s, "
        f"{many.seconds / few:.1f} x"
    )
    assert len(list((work / "many").iterdir())) == 10
    assert many.seconds <= 12 * few


def test_summary_beats_top_kernels(large, work):
    run_merge([large], work / "out")
    merged = work / "out/merged.db"
    view = min(seconds_of(lambda: rows(merged, "SELECT * FROM top_kernels")) for _ in range(TRIES))
    summary = min(run("summary", merged).seconds for _ in range(TRIES))

    print(
        f"\nsummary {summary:.2f} s with its start, top_kernels {view:.2f} s, {view / summary:.1f} x faster"
    )
    assert view >= 5 * summary
