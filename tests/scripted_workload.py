"""A command workload that does as a JSON file says: ``scripted_workload.py SCRIPT SHARD OUT``.

Its timings follow each shape's FLOPs, with a little noise. The script's keys are all optional:

``slow``    the values of m whose shapes take 30% longer
``spike``   the same, but only in a first measurement
``fail``    the shards that fail
``meet``    how many shards must be running at once before any goes on
``linger``  never end, like a child in a session of its own that ignores TERM
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.measurements import Measurement, write_measurements


def command(script):
    return [sys.executable, __file__, str(script), "{shard}", "{out}"]


def main(script_file, shard, out):
    script = json.loads(script_file.read_text())
    (script_file.parent / f"{shard.stem}.started").write_text(os.environ.get("ROCR_VISIBLE_DEVICES", ""))
    while len(list(script_file.parent.glob("*.started"))) < script.get("meet", 0):
        time.sleep(0.05)
    if script.get("linger"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if not os.fork():
            os.setsid()
        time.sleep(600)
    if shard.stem in script.get("fail", ()):
        sys.exit("the card fell off the bus")
    slowed = script.get("slow", []) + ([] if shard.stem.startswith("recheck") else script.get("spike", []))
    rows = []
    for shape in read_benchmark(shard).shapes():
        noise = random.Random(f"{script.get('night')} {shard.stem} {shape}").uniform(0.997, 1.003)
        rows.append(Measurement(shape, shape.flops / 1000 * noise * (1.3 if shape.m in slowed else 1)))
    write_measurements(rows, out / "measurements.csv")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
