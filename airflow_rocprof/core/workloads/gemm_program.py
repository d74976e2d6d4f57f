"""Times each shape of a request with NumPy. Runs as a script, in the workload's own process."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

_TYPES = {"s": np.float32, "d": np.float64}


def measure(shape: dict[str, Any], repeats: int) -> dict[str, Any]:
    if shape["data_type"] not in _TYPES:
        return {"error": f"NumPy cannot compute the type {shape['data_type']!r}."}

    def operand(rows: int, columns: int, transposed: int) -> Any:
        stored = (columns, rows) if transposed else (rows, columns)
        values = np.random.default_rng(0).random((shape["batch"], *stored)).astype(_TYPES[shape["data_type"]])
        return values.swapaxes(1, 2) if transposed else values

    a = operand(shape["m"], shape["k"], shape["transpose_a"])
    b = operand(shape["k"], shape["n"], shape["transpose_b"])
    product = a @ b
    times = []
    for _ in range(repeats):
        start = time.perf_counter_ns()
        np.matmul(a, b, out=product)
        times.append(time.perf_counter_ns() - start)
    return {"ns": times}


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    with Path(sys.argv[2]).open("w") as timings:
        for planned in request["shapes"]:
            print(
                json.dumps({"shape": planned} | measure(planned, request["repeats"])),
                file=timings,
                flush=True,
            )
