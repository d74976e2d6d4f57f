"""The drill's workload, and the switches and the journal through which a test steers and watches it.

Usage: workload.py FOLDER SHARD OUT. Only the drill looks into FOLDER: the product never does.
"""

import json
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement, write_measurements

FAST_HOST = "mi300x"


class Controls:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def switched_on(self, name):
        """With ``hold`` on, every shard waits midway. With a shard's name on, that shard fails."""
        (self._folder / name).touch()
        try:
            yield
        finally:
            (self._folder / name).unlink()

    def is_on(self, name):
        return (self._folder / name).exists()

    def note(self, entry):
        draft = self._folder / f"{entry['start']}.draft"
        draft.write_text(json.dumps(entry))
        draft.rename(draft.with_suffix(".json"))

    def journal(self):
        """Each try's ``shard``, ``host``, ``gpu`` and ``start``, and its ``end`` if it got there."""
        return [json.loads(file.read_text()) for file in sorted(self._folder.glob("*.json"))]


def main(folder, shard, out):
    controls = Controls(folder)
    host = Path.cwd().relative_to(folder.parents[1]).parts[0]
    gpu = os.environ["ROCR_VISIBLE_DEVICES"]
    entry = {"shard": shard.stem, "host": host, "gpu": gpu, "start": time.monotonic_ns()}
    controls.note(entry)
    while controls.is_on("hold"):
        time.sleep(0.2)
    if controls.is_on(shard.stem):
        sys.exit("This shard is broken.")
    flops_per_ns = 3000 if host == FAST_HOST else 1000
    timings = [
        Measurement(shape, 1e5 + shape.flops / flops_per_ns) for shape in read_benchmark(shard).shapes()
    ]
    write_measurements(timings, out / MEASUREMENTS_FILE)
    controls.note(entry | {"end": time.monotonic_ns()})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
