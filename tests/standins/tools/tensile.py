"""Tensile and TensileLite: for each group a pause for compiling, then a run script that starts the client."""

import argparse
import itertools
import math
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tools import host


def _load(path):
    sys.path.append(host.setting("SITE"))
    import yaml

    return yaml.safe_load(Path(path).read_text())


def _values(dimension):
    if isinstance(dimension, int) or len(dimension) == 1:
        return [dimension]
    value, step, growth = dimension[0], dimension[len(dimension) > 2], dimension[2] if dimension[3:] else 0
    values = [[value]]
    while (value := value + step) <= dimension[-1]:
        values.append([value])
        step += growth
    return values


def _sizes(entries, rank):
    """Ranges come first, wherever they stand."""
    ranges, others = [], []
    for kind, value in (pair for entry in entries for pair in entry.items()):
        if kind == "Range":
            dimensions = [*value, *[0] * (rank - len(value))]
            for backwards in itertools.product(*map(_values, reversed(dimensions))):
                size = []
                for item in reversed(backwards):
                    size.append(size[item] if isinstance(item, int) else item[0])
                ranges.append(size)
        elif kind == "Exact":
            others.append(value["sizes"] if isinstance(value, dict) else value)
        elif kind == "Conv":
            others.append([value["h"] * value["w"], value["k"], value["n"], value["c"]])
    return ranges + others


def _client_parameters(kind, group, given, results):
    final = {name: value for item in group["BenchmarkFinalParameters"] for name, value in item.items()}
    is_gemm = kind.get("OperationType", "GEMM") == "GEMM"
    rank = 3 + bool(kind.get("Batched")) if is_gemm else 0
    forks = [values for item in group.get("ForkParameters") or [] for values in item.values()]
    yield "results-file", results
    yield "device-idx", given.get("Device", 0)
    yield "kernels", min(4, math.prod(map(len, forks)))
    yield "num-benchmarks", given.get("NumBenchmarks", 1)
    yield "variants", len(final.get("BiasTypeArgs") or "1") * len(final.get("ActivationArgs") or "1")
    yield "performance-metric", given.get("PerformanceMetric", "DeviceEfficiency")
    yield "csv-export-extra-cols", int(given.get("CSVExportWinner", 0))
    yield "grouped-gemm", int(kind.get("GroupedGemm", 0))
    for size in _sizes(final["ProblemSizes"] or [], rank):
        yield "problem-size", ",".join(map(str, size[: rank or None]))
        if is_gemm:
            m, n, k = size[0], size[1], size[rank - 1]
            least = [m, m, k if kind.get("TransposeA") else m, n if kind.get("TransposeB", True) else k]
            yield "leading", ",".join(map(str, map(max, least, [*size[rank:], 0, 0, 0, 0])))


def _run_group(kind, index, group, given, output, client):
    transposes = (
        "Alik" if kind.get("TransposeA") else "Ailk",
        "Bjlk" if kind.get("TransposeB", True) else "Bljk",
    )
    name = f"Cijk_{'_'.join(transposes)}_{str(kind.get('DataType', 's')).upper()}B_{index:02}"
    folder = output / "1_BenchmarkProblems" / name
    source, data = folder / "00_Final" / "source", folder / "Data" / "00_Final.csv"
    for needed in (source, data.parent, output / "2_BenchmarkData"):
        needed.mkdir(parents=True, exist_ok=True)
    if str(kind.get("DataType")) == host.setting("UNBUILDABLE_TYPE"):
        sys.exit("Tensile::FATAL: Your parameters resulted in 0 valid solutions.")
    time.sleep(float(host.setting("COMPILE_SECONDS", "0")))
    (source / "Kernels.co").write_bytes(bytes(1000))
    parameters = source / "ClientParameters.ini"
    parameters.write_text(
        "".join(f"{key}={value}\n" for key, value in _client_parameters(kind, group, given, data))
    )
    data.with_suffix(".yaml").write_text(f"- {name}\n")
    # The paths are not quoted, and the status is the echo's.
    script = f"{client} --config-file {parameters}\necho done\nexit $?\n"
    subprocess.run(["sh", "-c", script], cwd=source, check=True, close_fds=False)
    if "interrupted" in host.habits("TENSILE"):
        sys.exit(143)
    stem = name + "_CSVWinner" * bool(given.get("CSVExportWinner"))
    for suffix in (".csv", ".yaml"):
        shutil.copy(data.with_suffix(suffix), output / "2_BenchmarkData" / f"{stem}{suffix}")


def main():
    host.log_call("Tensile")
    parser = argparse.ArgumentParser()
    parser.add_argument("config")
    parser.add_argument("output", type=Path)
    parser.add_argument("--prebuilt-client")
    parser.add_argument("--cxx-compiler")
    arguments = parser.parse_args()
    print("#\n#  Tensile v4.43.0\n#", flush=True)
    config = _load(arguments.config)
    given = config.get("GlobalParameters") or {}
    if given.get("PinClocks") or given.get("ParallelGpuExecution", 1) != 1:
        sys.exit("Tensile::FATAL: this would touch GPUs that are not ours.")
    client = arguments.prebuilt_client or arguments.output / "0_Build" / "client"
    if not Path(client).exists():
        print("# Building the client", flush=True)
        client.parent.mkdir(parents=True, exist_ok=True)
        client.symlink_to(Path(sys.argv[0]).resolve().with_name("tensile_client"))
    for kind, *groups in config["BenchmarkProblems"]:
        for index, group in enumerate(groups):
            _run_group(kind, index, group, given, arguments.output.absolute(), client)
    for step in ("LibraryLogic", "LibraryClient"):
        if step in config:
            print(f"# Running {step}")
