"""Tensile and two TensileLites: for each group a pause for compiling, then the client."""

import argparse
import ast
import itertools
import math
import os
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


def _client_parameters(kind, group, given, source, results):
    final = {name: value for item in group["BenchmarkFinalParameters"] for name, value in item.items()}
    is_gemm = kind.get("OperationType", "GEMM") == "GEMM"
    rank = 3 + bool(kind.get("Batched")) if is_gemm else 0
    forks = [values for item in group.get("ForkParameters") or [] for values in item.values()]
    yield "code-object", source / "Kernels.co"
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
            yield "leading-strides", ",".join(map(str, map(max, least, [*size[rank:], 0, 0, 0, 0])))


def _compile(kind, group, source, arguments):
    """Tensile's own cache compares the kernels' parameters, and nothing else."""
    record, kernels = source.with_name("cache.yaml"), repr(group.get("ForkParameters"))
    if arguments.use_cache and record.exists():
        if host.setting("TENSILE_TREE") == "lite-2024":
            raise KeyError("InternalSupportParams")
        if record.read_text() == kernels:
            return
    if str(kind.get("DataType")) == host.setting("UNBUILDABLE_TYPE"):
        sys.exit("Tensile::FATAL: Your parameters resulted in 0 valid solutions.")
    host.log_call("compiler")
    time.sleep(float(host.setting("COMPILE_SECONDS", "0")))
    (source / "Kernels.co").write_text(arguments.target)
    record.write_text(kernels)


def _run_group(kind, index, group, given, arguments):
    """The client's exit status."""
    output = arguments.output.absolute()
    transposes = (
        "Alik" if kind.get("TransposeA") else "Ailk",
        "Bjlk" if kind.get("TransposeB", True) else "Bljk",
    )
    name = f"Cijk_{'_'.join(transposes)}_{str(kind.get('DataType', 's')).upper()}B_{index:02}"
    folder = output / "1_BenchmarkProblems" / name
    source, data = folder / "00_Final" / "source", folder / "Data" / "00_Final.csv"
    for needed in (source, data.parent, output / "2_BenchmarkData"):
        needed.mkdir(parents=True, exist_ok=True)
    _compile(kind, group, source, arguments)
    parameters = source / "ClientParameters.ini"
    parameters.write_text(
        "".join(f"{key}={value}\n" for key, value in _client_parameters(kind, group, given, source, data))
    )
    data.with_suffix(".yaml").write_text(f"- {name}\n")
    # The paths are not quoted.
    script = f"{arguments.prebuilt_client} --config-file {parameters} {given.get('ClientArgs', '')}"
    status = subprocess.call(["sh", "-c", script], cwd=source, close_fds=False)
    stem = name + "_CSVWinner" * bool(given.get("CSVExportWinner"))
    for suffix in (".csv", ".yaml"):
        shutil.copy(data.with_suffix(suffix), output / "2_BenchmarkData" / f"{stem}{suffix}")
    return status


def _write_logic(settings, output):
    """One file for each problem type, with the number of rows that went into it."""
    rows = {}
    for table in sorted((output / "2_BenchmarkData").glob("*.csv")):
        kind = _load(table.with_suffix(".yaml"))[0].rpartition("_")[0]
        for line in table.read_text().splitlines()[1:]:
            if "_CSVWinner" in table.name:
                int(line.split(",")[12])  # The winner's index, if the problem has four sizes.
            rows[kind] = rows.get(kind, 0) + 1
    (output / "3_LibraryLogic").mkdir()
    for kind, count in rows.items():
        name = f"{settings.get('ScheduleName', 'Tensile')}_{kind}.yaml"
        (output / "3_LibraryLogic" / name).write_text(f"rows: {count}\n")


def _parse_arguments():
    tree = host.setting("TENSILE_TREE")
    parser = argparse.ArgumentParser()
    parser.add_argument("config")
    parser.add_argument("output", type=Path)
    parser.add_argument("--prebuilt-client")
    parser.add_argument("--cxx-compiler")
    parser.add_argument("--global-parameters", nargs="+", default=[])
    if tree:
        parser.add_argument("--use-cache", action="store_true")
    else:
        parser.add_argument("--no-cache", action="store_false", dest="use_cache")
        parser.add_argument("--arch")
        parser.add_argument("--asm-cache", type=Path)
    if tree == "lite-2026":
        parser.add_argument("--build-only", action="store_true")
    return parser.parse_args(namespace=argparse.Namespace(arch=None, asm_cache=None))


def _probe():
    host.log_call("assembler-probe")
    if assembler := os.environ.get("TENSILE_ROCM_ASSEMBLER_PATH"):
        answers = []
        for code in ("s_nop", "unknown"):
            ran = subprocess.run(
                [assembler, "-x", "assembler", "-"], input=code.encode(), capture_output=True
            )
            answers.append(f"{code} {not (ran.returncode or ran.stdout or ran.stderr)}")
        print("Assembler:", ", ".join(answers))


def _target(arguments, given):
    if host.setting("TENSILE_TREE") == "lite-2026":
        (isa,) = given["ISA"]
    elif arguments.global_parameters:
        isa = ast.literal_eval(arguments.global_parameters[0].removeprefix("CurrentISA="))
    else:
        return arguments.arch or "the last GPU's"
    return "gfx{}{}{:x}".format(*isa)


def main():
    print("#\n#  Tensile v4.43.0\n#", flush=True)
    arguments = _parse_arguments()
    host.log_call("Tensile")
    config = _load(arguments.config)
    given = config.get("GlobalParameters") or {}
    if given.get("PinClocks") or given.get("ParallelGpuExecution", 1) != 1:
        sys.exit("Tensile::FATAL: this would touch GPUs that are not ours.")
    arguments.target = _target(arguments, given)
    if not (arguments.asm_cache and arguments.asm_cache.exists()):
        _probe()
    if arguments.asm_cache:
        arguments.asm_cache.write_text("9, 4, 2: {}\n")
    if not arguments.prebuilt_client:
        print("# Building the client", flush=True)
        arguments.prebuilt_client = client = arguments.output / "0_Build/client/tensile_client"
        client.parent.mkdir(parents=True)
        client.write_text(f'#!/bin/sh\nexec {Path(sys.argv[0]).resolve().with_name(client.name)} "$@"\n')
        client.chmod(0o755)
    failures = 0
    for kind, *groups in config.get("BenchmarkProblems", []):
        for index, group in enumerate(groups):
            failures += _run_group(kind, index, group, given, arguments)
    if failures and given.get("ExitOnFails", 1):
        sys.exit(1)
    if "LibraryLogic" in config:
        _write_logic(config["LibraryLogic"] or {}, arguments.output)
