"""A pretended GPU host for the tests of devices, leases and supervision."""

import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import psutil

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.discover import usable_gpus
from airflow_rocprof.core.devices.lease import lease
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.settings import Settings
from tests.standins import standin_env
from tests.support import COMMAND, make_sysroot

GIB = 2**30
HEADER = "data_type,transpose_a,transpose_b,m,n,batch,k,ns"
# Leaves a grandchild that is in a session of its own and ignores TERM, and writes its pid into the file $0.
ESCAPE = """(setsid sh -c 'trap "" TERM; echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 120' "$0" &)
    while [ ! -e "$0" ]; do sleep 0.02; done;"""


class GpuHost:
    """A recorded topology with the stand-ins on PATH, set up for this process and for commands alike."""

    def __init__(self, folder, monkeypatch, topology="mi210-xgmi-pcie", **habits):
        self.folder = folder
        self.sysroot = make_sysroot(folder / "root", topology)
        self.out = folder / "result"
        own = {"SYSROOT": self.sysroot, "SCRATCH_DIR": folder / "scratch", "ROCM_PATH": folder / "rocm"}
        variables = {f"AIRFLOW__ROCPROF__{name}": str(value) for name, value in own.items()}
        for name, value in (standin_env(**habits) | variables).items():
            monkeypatch.setenv(name, value)

    @property
    def settings(self):
        return Settings.load(lambda name: os.environ.get(f"AIRFLOW__ROCPROF__{name.upper()}"))

    @property
    def gpus(self):
        return usable_gpus(self.settings)

    def set_sysfs(self, index, **files):
        folder = self.sysroot / f"sys/class/drm/renderD{self.gpus[index].render_minor}/device"
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (folder / name).write_text(f"{value}\n")

    def set_load(self, index, busy=0, used_gib=0):
        memory = {"mem_info_vram_used": used_gib * GIB, "mem_info_vram_total": 64 * GIB}
        self.set_sysfs(index, gpu_busy_percent=busy, **memory)

    def lease(self, *indices, **choices):
        gpus = [self.gpus[index] for index in indices] or self.gpus
        return lease(gpus, self.settings, **{"job": "a test", "timeout": 0} | choices)

    def profile(self, *command, **request):
        request = replace(ProfileRequest(command=command, profiler="none"), **request)
        return profile_shard(request, self.out, self.settings)

    def start(self, *arguments, **popen):
        argv = [COMMAND, "profile", "--out", self.out, *arguments]
        return subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, **popen)


class FixedRounds:
    """A schedule of two builds, with the turns of each round."""

    terms = None

    def __init__(self, *rounds):
        self._rounds = [*rounds, []]

    def __call__(self, done):
        return self._rounds[len(done) // 2]


def timings_of(shard, folder, times=None):
    """A command that hands back one timing for each shape, or for as many as there are ``times``."""
    shapes = list(read_benchmark(shard).shapes())
    rows = [
        f"{s.data_type},{s.transpose_a},{s.transpose_b},{s.m},{s.n},{s.batch},{s.k},{ns}"
        for s, ns in zip(shapes, times or [1000] * len(shapes), strict=False)
    ]
    (folder / "timings.csv").write_text("\n".join([HEADER, *rows, ""]))
    return ["cp", str(folder / "timings.csv"), "{out}/measurements.csv"]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.02)
    return value


def is_gone(pid_file):
    try:
        return psutil.Process(int(Path(pid_file).read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def as_plain_user(function, folder):
    """The text that ``function`` returns in a process without root's rights, which starts in ``folder``."""
    folder.chmod(0o755)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.chdir(folder)
            if os.getuid() == 0:
                os.setgroups([])
                os.setgid(65534)
                os.setuid(65534)
            os.write(writer, str(function()).encode())
        except BaseException as error:
            os.write(writer, repr(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        text = answer.read()
    os.waitpid(child, 0)
    return text
