"""The splitter's balance on AMD's recorded timings, and how it scales."""

import csv
import random
import statistics
import subprocess
import sys

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from tests.core.benchmarks.configs import SGEMM, exact, group, split, write_config
from tests.support import COMMAND, recorded

SHARDS = 8
RUNS = 3
"""The fastest counts, at either size: a busy machine only ever adds CPU time."""

# In a process of its own, whose only child is the command, so that the peak is the command's.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def true_costs(config, timings):
    """Each size's recorded time times its group's permutations, in the order of the file."""
    with timings.open() as file:
        ns = {
            tuple(int(row[name]) for name in ("m", "n", "batch", "k")): float(row["ns"])
            for row in csv.DictReader(file)
        }
    groups = read_benchmark(config).groups
    return [ns[size.values[:4]] * each.kernels.permutations for each in groups for size in each.sizes]


def busiest(config, out, timings, use_timings):
    plan, _ = split(config, out, timings if use_timings else None, shards=SHARDS, compile_seconds=0)
    return max(sum(true_costs(out / shard.file, timings)) for shard in plan.shards)


def test_balance(tmp_path):
    rows = []
    print(
        f"\nBusiest of {SHARDS} shards over the bound\n{'config':<40}by position  first night  with timings"
    )
    for config in sorted(recorded("amd-timings").glob("*.yaml")):
        timings = config.with_suffix(".csv")
        costs = true_costs(config, timings)
        bound = max(sum(costs) / SHARDS, max(costs))
        edges = [len(costs) * index // SHARDS for index in range(SHARDS + 1)]
        by_position = max(sum(costs[edges[index] : edges[index + 1]]) for index in range(SHARDS))
        ours = [busiest(config, tmp_path, timings, use_timings) for use_timings in (False, True)]
        rows.append([cost / bound for cost in (by_position, *ours)])
        print(f"{config.stem:<38}" + "".join(f"{ratio:>13.3f}" for ratio in rows[-1]))
    positions, first_nights, timed = zip(*rows, strict=True)
    for label, summary in (("median", statistics.median), ("worst", max)):
        print(
            f"{label:<38}"
            + "".join(f"{summary(column):>13.3f}" for column in (positions, first_nights, timed))
        )
    assert statistics.median(first_nights) <= 1.05
    assert max(timed) <= 1.02


def test_kernels_of_one_size(tmp_path):
    config = recorded("tensile-results/tensilelite_gfx950_2026/config.yaml")
    plan, _ = split(config, tmp_path, shards=SHARDS, split_kernels=True)
    counts = [
        sum(each.kernel_count for each in read_benchmark(tmp_path / s.file).groups) for s in plan.shards
    ]
    ratio = max(counts) / (sum(counts) / SHARDS)
    print(f"\n{sum(counts)} permutations over {SHARDS} shards: the largest is {ratio:.3f} of the mean")
    assert ratio <= 1.15


def write_benchmark(path, form, count):
    seeded = random.Random(count)
    sizes = [
        [seeded.randint(16, 8192), seeded.randint(16, 8192), 1, seeded.randint(16, 8192)]
        for _ in range(count)
    ]
    if form == "exact":
        write_config(path, [SGEMM, *(group(exact(*sizes[i::10]), kernels=10 + 7 * i) for i in range(10))])
    elif form == "range":
        write_config(path, [SGEMM, group([{"Range": [[32, 3200], [32, 32 * count // 100], [1], [512]]}], 24)])
    else:
        line = (
            "- {{ function: matmul, M: {}, N: {}, batch_count: {}, K: {}, a_type: f16_r, call_count: 3 }}\n"
        )
        path.write_text("".join(line.format(*size) for size in sizes))
    return path


@pytest.mark.parametrize("form", ["exact", "range", "log"])
def test_ten_times_the_sizes(tmp_path, form):
    figures = []
    for count in (10_000, 100_000):
        benchmark = write_benchmark(tmp_path / f"{count}.yaml", form, count)
        command = [COMMAND, "split", benchmark, "--out", tmp_path / str(count), "--shards", str(SHARDS)]
        outputs = [subprocess.check_output([sys.executable, "-c", MEASURE, *command]) for _ in range(RUNS)]
        figures.append(min([float(word) for word in output.split()] for output in outputs))
    (few_seconds, few_mib), (many_seconds, many_mib) = figures
    print(
        f"\n{form}: 10,000 sizes take {few_seconds:.2f} s of CPU and {few_mib:.0f} MiB, 100,000 take "
        f"{many_seconds:.2f} s and {many_mib:.0f} MiB: {many_seconds / few_seconds:.1f} and "
        f"{many_mib / few_mib:.1f} times"
    )
    assert many_seconds <= 12 * few_seconds
    assert many_mib <= 12 * few_mib
