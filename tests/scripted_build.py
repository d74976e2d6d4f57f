"""A command workload whose variables make the build: ``scripted_build.py SHARD OUT``. It starts quickly.

``SLOW``   the values of m whose shapes take 30% longer, and run another kernel
``SHAKY``  those that take up to 30% longer, anew in each process
``FAIL``   those that it leaves out
``CALLS``  a file to which each process adds a line: its ``NAME``, and the values of m that it was given
"""

import csv
import os
import random
import sys
from pathlib import Path

COMMAND = [sys.executable, "-I", "-S", __file__, "{shard}", "{out}"]


def main(shard, out):
    with shard.open() as file:
        sizes = [(row["m"], row["n"], row["k"]) for row in csv.DictReader(file)]
    slow, shaky, fail = (os.environ.get(name, "").split(",") for name in ("SLOW", "SHAKY", "FAIL"))
    if calls := os.environ.get("CALLS"):
        with Path(calls).open("a") as file:
            print(os.environ["NAME"], *(m for m, _, _ in sizes), file=file)
    print("This is", out.name)
    lines = ["data_type,transpose_a,transpose_b,m,n,batch,k,ns,kernel"]
    for m, n, k in sizes:
        chance = random.Random(f"{out.name} {m}")
        factor = chance.uniform(1, 1.3 if m in shaky else 1.004) * (1.3 if m in slow else 1)
        if m not in fail:
            lines.append(f"s,0,0,{m},{n},1,{k},{int(m) * 1000 * factor},{'wide' if m in slow else 'narrow'}")
    (out / "measurements.csv").write_text("\n".join(lines))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
