"""For how long a Tensile shard holds its GPU, and what it compiles a second time.

The stand-in compiles each group three times as long as its client measures. The lease is watched from
outside. The first release ran Tensile itself under the lease and kept nothing, which the first row repeats.
"""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from airflow_rocprof.core.devices.discover import usable_gpus
from airflow_rocprof.core.devices.lease import lease
from airflow_rocprof.core.devices.lease_file import is_leased, lock_path
from tests.core.workloads.test_tensile import SGEMM, TWO_SIZES, group
from tests.standins import BIN

GROUPS = 3
CLIENT_SECONDS = 10


def watch(node, gpu, run):
    """The time for which the GPU was leased over the clients', and how many groups were compiled."""
    (node.folder / "calls.jsonl").write_text("")
    lock, held, last = lock_path(gpu, Path(node.settings.lease_dir)), 0.0, time.monotonic()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        while not running.done():
            time.sleep(0.02)
            now = time.monotonic()
            held, last = held + (now - last) * is_leased(lock), now
    running.result()
    assert len(node.calls("tensile_client")) == GROUPS
    return held / (GROUPS * CLIENT_SECONDS), len(node.calls("compiler"))


def test_the_gpu_is_held_for_measuring_and_nothing_is_compiled_twice(node):
    node.behave(compile_seconds=3 * CLIENT_SECONDS, client_seconds=CLIENT_SECONDS)
    groups = [group(TWO_SIZES, kernels=count + 1) for count in range(GROUPS)]
    shard = node.write("shard.yaml", yaml.safe_dump({"BenchmarkProblems": [[SGEMM, *groups]]}))
    gpu = usable_gpus(node.settings)[0]

    def as_released():
        argv = [BIN / "Tensile", shard, node.folder / "output", "--prebuilt-client", BIN / "tensile_client"]
        with lease([gpu], node.settings, job="as released", timeout=10):
            subprocess.run(argv, check=True, capture_output=True)

    def ours():
        assert node.profile(shard, devices="0", profiler="none").status == "complete"

    runs = {"The release's way, each time": as_released, "The first time": ours, "The second time": ours}
    figures = {name: watch(node, gpu, run) for name, run in runs.items()}
    for name, (ratio, compiled) in figures.items():
        print(f"\n{name}: lease over the client's time {ratio:.2f}, groups compiled {compiled}", end="")

    assert figures["The first time"][0] <= 1.1
    assert figures["The second time"][1] == 0
