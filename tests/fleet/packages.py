"""What a finished package holds, read with no help from the code that wrote it."""

import csv
import json
import re
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from airflow_rocprof.core.util.locations import local_path
from airflow_rocprof.storage.objects import open_store
from tests.support import cli

SHAPES = 12  # in dags/benchmarks/example.yaml
DISPATCHES_PER_SHARD = 301  # in the profile that the stand-in for rocprofv3 replays
_SHAPE_COLUMNS = ("data_type", "transpose_a", "transpose_b", "m", "n", "batch", "k")


def files_under(location):
    store, key = open_store(location)
    return {file.removeprefix(f"{key}/") for file in store.find(key)}


def download(location, into):
    if folder := local_path(location):
        return folder
    store, key = open_store(location)
    copy = Path(tempfile.mkdtemp(dir=into), Path(key).name)
    store.get(key, str(copy), recursive=True)
    return copy


class Package:
    def __init__(self, location, tmp_path):
        self.folder = download(location, tmp_path)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        with (self.folder / "measurements.csv").open(newline="") as file:
            self.rows = list(csv.DictReader(file))

    def timings(self):
        return sorted((*(row[column] for column in _SHAPE_COLUMNS), row["ns"]) for row in self.rows)

    def _query(self, sql):
        for name in self.manifest["databases"]:
            with closing(sqlite3.connect(self.folder / name)) as db:
                yield from db.execute(sql)

    def row_counts(self):
        counts = Counter()
        views = self._query("SELECT name FROM sqlite_master WHERE type = 'view' AND name GLOB 'rocpd_*'")
        for (view,) in set(views):
            counts[view] += sum(count for (count,) in self._query(f"SELECT count(*) FROM {view}"))
        return counts

    def dispatches_by_shard(self):
        """Each recorded process has its shard's file in its command line."""
        commands = self._query(
            "SELECT command FROM rocpd_kernel_dispatch JOIN rocpd_info_process USING (guid)"
        )
        return Counter(re.search(r"([^/]+)\.yaml", command)[1] for (command,) in commands)

    def assert_complete(self, shards):
        """Every shape was timed once, and every shard's dispatches are there once."""
        cli("verify", self.folder)
        assert self.manifest["status"] == "complete"
        assert len({timing[:-1] for timing in self.timings()}) == len(self.rows) == SHAPES
        names = {row["shard"] for row in self.rows}
        assert len(names) == shards
        assert self.dispatches_by_shard() == dict.fromkeys(names, DISPATCHES_PER_SHARD)
