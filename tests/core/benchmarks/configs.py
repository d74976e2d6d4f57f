"""Builds Tensile configs, and reads what one asks for without the product's help."""

import itertools
import json
from collections import Counter

import yaml

from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.runs.run import open_timings

SGEMM = {"OperationType": "GEMM", "DataType": "s", "TransposeB": False, "Batched": True}
FINAL = "BenchmarkFinalParameters"
_KERNEL_KEYS = ("ForkParameters", "CustomKernels", "InternalSupportParams")


def exact(*sizes):
    return [{"Exact": list(size)} for size in sizes]


def group(entries, kernels=1, beside=(), **settings):
    forks = [{"DepthU": list(range(1, kernels + 1))}]
    return {"ForkParameters": forks, FINAL: [{"ProblemSizes": entries}, *beside], **settings}


def write_config(path, *problems, **top_level):
    path.write_text(yaml.dump({**top_level, "BenchmarkProblems": list(problems)}, Dumper=yaml.CSafeDumper))
    return path


def load(path):
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


def split(benchmark, out, timings=None, **options):
    """The plan, and each shard's document."""
    plan = split_benchmark(benchmark, out, SplitOptions(**options), timings and open_timings(timings))
    return plan, [load(out / shard.file) for shard in plan.shards]


def groups_of(document):
    return [(kind, each) for kind, *groups in document["BenchmarkProblems"] for each in groups or [{}]]


def sizes_of(kind, settings):
    """Each size, with a GEMM's leading dimensions filled in."""
    operation = kind.get("OperationType", "GEMM")
    rank = (4 if kind.get("Batched") else 3) if operation == "GEMM" else 0
    if operation == "TensorContraction":
        rank = max(kind["IndexAssignmentsA"]) + 1
    default = [{"Range": [[64, 64, 64, 512], 0, *[[1]] * (rank == 4), 0]}]
    for entry in (settings[FINAL][0]["ProblemSizes"] or []) if FINAL in settings else default:
        for form, value in entry.items():
            if form == "MinStride":
                continue
            if isinstance(value, dict):
                yield form, _text(value)
                continue
            for size in [value] if form == "Exact" else _range(value + [0] * (rank - len(value))):
                leading = [max(0, number) for number in [*size[rank:], 0, 0, 0, 0][:4]]
                yield (*size[:rank], *leading) if operation == "GEMM" else tuple(size)


def _range(dimensions):
    sizes = [[]]
    for spec in dimensions:
        if isinstance(spec, int):
            sizes = [[*size, size[spec]] for size in sizes]
            continue
        low, step, growth, high = {
            1: lambda value: (value, 1, 0, value),
            2: lambda low, high: (low, low, 0, high),
            3: lambda low, step, high: (low, step, 0, high),
            4: lambda *given: given,
        }[len(spec)](*spec)
        series = (low + i * step + growth * i * (i - 1) // 2 for i in itertools.count(1))
        values = [low, *itertools.takewhile(high.__ge__, series)]
        sizes = [[*size, value] for size in sizes for value in values]
    return sizes


def kernels_of(settings):
    """Each permutation and custom kernel."""
    forks = {name: values for entry in settings.get("ForkParameters") or [] for name, values in entry.items()}
    axes = [
        *forks.pop("Groups", []),
        *([{name: value} for value in values] for name, values in forks.items()),
    ]
    return [_text(choice) for choice in itertools.product(*axes)] + (settings.get("CustomKernels") or [])


def work_of(documents, by_kernel=False):
    """How often each size is asked for, together with all else that its config says about it."""
    work = Counter()
    for document in documents:
        top_level = {name: value for name, value in document.items() if name != "BenchmarkProblems"}
        for kind, settings in groups_of(document):
            first, *beside = settings.get(FINAL) or [{}]
            strides = [
                entry["MinStride"] for entry in first.get("ProblemSizes") or [] if "MinStride" in entry
            ]
            dropped = (FINAL, *_KERNEL_KEYS) if by_kernel else (FINAL,)
            rest = {name: value for name, value in settings.items() if name not in dropped}
            context = _text([top_level, kind, rest, beside, strides])
            kernels = kernels_of(settings) if by_kernel else [None]
            work.update(itertools.product([context], sizes_of(kind, settings), kernels))
    return work


def _text(value):
    return json.dumps(value, sort_keys=True)
