"""A recorded GPU node with the stand-ins installed, for tests that profile in their own process."""

import itertools
import json
import os

from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.measurements import read_measurements
from airflow_rocprof.core.model.settings import Settings, variable_name
from tests.standins import standin_env
from tests.support import make_sysroot


class Node:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.numbers = itertools.count()
        for name, value in standin_env(log=folder / "calls.jsonl").items():
            monkeypatch.setenv(name, value)
        self.configure(sysroot=make_sysroot(folder / "sysroot"), rocm_path=folder / "rocm")

    def configure(self, **settings):
        for name, value in settings.items():
            self.monkeypatch.setenv(variable_name(name), str(value))

    def behave(self, **habits):
        for name, value in habits.items():
            self.monkeypatch.setenv(f"STANDIN_{name.upper()}", str(value))

    @property
    def settings(self):
        return Settings.load(lambda name: os.environ.get(variable_name(name)))

    def write(self, name, text, mode=0o644):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def profile(self, shard=None, **request):
        """The result. Its folder is ``self.out``."""
        self.out = self.folder / f"result-{next(self.numbers)}"
        return profile_shard(ProfileRequest(shard=shard, **request), self.out, self.settings)

    @property
    def measurements(self):
        return read_measurements(self.out / "measurements.csv")

    def calls(self, tool):
        """The calls that did more than ask for a version or for help."""
        calls = map(json.loads, (self.folder / "calls.jsonl").read_text().splitlines())
        return [
            call for call in calls if call["tool"] == tool and call["argv"][-1] not in ("--version", "-h")
        ]
