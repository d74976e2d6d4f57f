"""A hipblaslt-bench that tunes, and takes only single calls.

``STANDIN_SOLUTIONS`` is JSON: by ``m``, or ``m+bias``, the microseconds of the solutions 1, 2 and so on. The
first is the library's choice. A pair is a time in the search, and the true one. No list makes it crash.
"""

import json
import os
import sys
from pathlib import Path

from tools import host
from tools.bench_options import make_parser

_MATCHED = ("transA", "transB", "batch_count", "m", "n", "k", "a_type", "b_type", "c_type")
_VERSION = "Git Version: abc123\n"


def _lines(row):
    return f"    {','.join(row)}\n    {','.join(map(str, row.values()))}\n"


def _override(row):
    if not (path := os.environ.get("HIPBLASLT_TUNING_OVERRIDE_FILE")):
        return None
    version, *lines = Path(path).read_text().splitlines(keepends=True)
    for names, cells in zip(lines[::2], lines[1::2], strict=True) if version == _VERSION else ():
        entry = dict(zip(names.strip().split(","), cells.strip().split(","), strict=True))
        if all(entry[name] == str(row[name]) for name in _MATCHED):
            return int(entry["solution_index"])
    return None


def _print(row, index, us):
    print(f"[0]:{_lines(row | {'us': us}).lstrip()}    --Solution index: {index}")
    print(f"    --kernel name:    Cijk_{index}")


def main():
    parser = make_parser("hipblaslt-bench")
    call = parser.parse_args()
    if call.yaml:
        parser.error("unrecognized arguments: --yaml")
    row = {name: getattr(call, name) for name in _MATCHED} | {"bias_vector": int(call.bias_vector)}
    listed = json.loads(host.setting("SOLUTIONS")).get(f"{call.m}{'+bias' * call.bias_vector}")
    if not listed:
        sys.exit("Memory access fault")
    times = {index: us if isinstance(us, list) else [us, us] for index, us in enumerate(listed, 1)}
    if not (path := os.environ.get("HIPBLASLT_TUNING_FILE")):
        index = _override(row) or 1
        _print(row, index, times[index][1])
        return
    for index, (us, _) in times.items():
        _print(row, index, us)
    winner = min(times, key=times.get)
    print("Winner:")
    _print(row, winner, times[winner][0])
    with Path(path).open("a") as file:
        file.write("" if file.tell() else _VERSION)
        file.write(_lines(row | {"us": times[winner][0], "solution_index": winner, "gcnArchName": "gfx90a"}))
