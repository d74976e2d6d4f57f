"""What long logs and large traces cost to read."""

import gzip
import json
import subprocess
import sys

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from tests.benchmarks.test_split import MEASURE, RUNS
from tests.core.benchmarks.test_pytorch import TRACE, TRACED
from tests.support import COMMAND, recorded

LOG_BYTES = 100 * 10**6
TRACE_BYTES = 10**9


def split(benchmark, out):
    """The command's CPU seconds and peak MiB, and the calls in its one shard."""
    command = [COMMAND, "split", benchmark, "--out", out, "--shards", "1", "--name", "all"]
    seconds, mib = map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split())
    return seconds, mib, read_benchmark(next(out.glob("all_*"))).shapes()


@pytest.mark.parametrize("name", ["hipblaslt_bench-command-log.txt", "hipblaslt_shapes_llama3.1-8b.yaml"])
def test_a_timestamp_on_every_line(tmp_path, name):
    text = recorded(f"bench-logs/{name}").read_text()
    lines = text.splitlines() * (LOG_BYTES // len(text))
    (tmp_path / "plain").write_text("".join(f"{line}\n" for line in lines))
    (tmp_path / "stamped").write_text(
        "".join(f"[2026-01-05 10:00:00.{number:06}] {line}\n" for number, line in enumerate(lines))
    )
    plain, stamped = (
        min((split(tmp_path / log, tmp_path / "out") for _ in range(RUNS)), key=lambda run: run[0])
        for log in ("plain", "stamped")
    )
    ratio = stamped[0] / plain[0]
    print(f"\n{name}, {LOG_BYTES / 1e6:.0f} MB: {plain[0]:.1f} s of CPU, {ratio:.2f} times with timestamps")
    assert stamped[2] == plain[2]
    assert ratio <= 3


def test_a_trace_of_a_gigabyte(tmp_path):
    """The recorded events again and again, each time later, in one line."""
    events = json.loads(gzip.decompress(TRACE.read_bytes()))["traceEvents"]
    steps = 0
    with (tmp_path / "trace.json").open("w") as file:
        file.write('{"traceEvents": [')
        while file.tell() < TRACE_BYTES:
            file.write(
                json.dumps([event | {"ts": event["ts"] + steps * 1e8} for event in events])[1:-1] + ","
            )
            steps += 1
        file.write("{}]}")
    seconds, mib, shapes = split(tmp_path / "trace.json", tmp_path / "out")
    (tmp_path / "trace.json").unlink()
    print(f"\nA trace of {TRACE_BYTES / 1e6:.0f} MB: {seconds:.0f} s of CPU, and {mib:.0f} MiB")
    assert shapes == {shape: count * steps for shape, count in TRACED.items()}
    assert mib * 2**20 < 200e6
