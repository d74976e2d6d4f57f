"""Tensile's client. Kernel j runs problem i at 1000 (j + 1) + i GFLOP/s, and 100 less each repeat."""

import math
import os
import shutil
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path

from tools import host

_COMPUTE_UNITS = 100


def _speeds(given, index, repeat):
    speeds = [1000 * (kernel + 1) + index - 100 * repeat for kernel in range(int(given["kernels"][0]))]
    habits = host.habits("TENSILE_CLIENT")
    if "fastest-invalid" in habits and index == 0:
        speeds[-1] = -1
    return [-1] * len(speeds) if "all-invalid" in habits else speeds


def _rows(given):
    sizes = [list(map(int, size.split(","))) for size in given["problem-size"]]
    problems = list(enumerate(sizes))[: 1 if given["grouped-gemm"] == ["1"] else None]
    per_unit = given["performance-metric"] == ["CUEfficiency"]
    for repeat in range(int(given["num-benchmarks"][0])):
        for index, (number, size) in enumerate(problems * int(given["variants"][0])):
            row = {"GFlopsPerCU" if per_unit else "GFlops": index}
            row |= {f"Size{chr(ord('I') + axis)}": extent for axis, extent in enumerate(size)}
            if given["leading-strides"]:
                row |= zip(
                    ("LDD", "LDC", "LDA", "LDB"), given["leading-strides"][number].split(","), strict=True
                )
            row["TotalFlops"] = flops = 2 * math.prod(size)
            speeds = _speeds(given, index, repeat)
            scale = _COMPUTE_UNITS if per_unit else 1
            if given["csv-export-extra-cols"] == ["1"]:
                row |= {"WinnerGFlops": max(speeds) / scale, "WinnerTimeUS": flops / max(speeds) / 1e3}
                row |= {"WinnerIdx": speeds.index(max(speeds)), "WinnerName": "Cijk"}
            yield row | {f"Cijk_MT{j}": speed / scale if speed > 0 else -1 for j, speed in enumerate(speeds)}


def main():
    host.log_call("tensile_client")
    given = defaultdict(list)
    for line in Path(sys.argv[sys.argv.index("--config-file") + 1]).read_text().splitlines():
        given[line.partition("=")[0]].append(line.partition("=")[2])
    habits = host.habits("TENSILE_CLIENT")
    with Path(given["results-file"][0]).open("w", buffering=1) as results:
        if given["device-idx"] != ["0"] or not host.gpu_is_visible():
            sys.exit("hipErrorInvalidDevice")
        print("Loaded kernels for", Path(given["code-object"][0]).read_text(), flush=True)
        time.sleep(float(host.setting("CLIENT_SECONDS", "0")))
        if recorded := host.setting("TENSILE_RESULT"):
            with (host.DATA / "tensile-results" / recorded).open() as source:
                shutil.copyfileobj(source, results)
            return 0
        for number, row in enumerate(_rows(given)):
            if number == 0:
                print(*row, sep=", ", file=results)
            if number == 1 and "crash" in habits:
                os.kill(os.getpid(), signal.SIGKILL)
            if number == 1 and "hang" in habits:
                signal.pause()
            print(*row.values(), sep=", ", file=results)
    return int(bool(habits & {"fastest-invalid", "all-invalid"}))
