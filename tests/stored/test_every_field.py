"""Each field of each stored format has a value in some sample, and reading the samples loses none.

``v3/rare/`` has the fields that an ordinary run leaves empty. The product wrote it from made-up values.
"""

import json
from pathlib import Path

import msgspec
import pytest

from airflow_rocprof.core.bisection.search import Bisection
from airflow_rocprof.core.model.comparisons import Comparison
from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import _KernelFile
from airflow_rocprof.core.model.plan import Plan
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.runs.markers import Acceptance
from airflow_rocprof.core.slurm.job import Receipt
from airflow_rocprof.core.slurm.single import LastJob
from airflow_rocprof.core.tuning.procedure import ShardOutcome
from airflow_rocprof.core.util.documents import encode_document, read_document
from tests.stored.test_v2 import leaves

STORED = Path(__file__).parent
FORMATS = {
    "*.accepted": Acceptance,
    "*bisection.json": Bisection,
    "*kernels.json": _KernelFile,
    "*last_job.json": LastJob,
    "*manifest.json": Manifest,
    "*plan.json": Plan,
    "*receipt.json": Receipt,
    "*result.json": ShardResult,
    "*tuning.json": ShardOutcome,
    "*verdicts.json": Comparison,
}
SAMPLES = {file: kind for pattern, kind in FORMATS.items() for file in sorted(STORED.rglob(pattern))}


def structs_in(value):
    if isinstance(value, msgspec.Struct):
        yield value
        value = msgspec.structs.astuple(value)
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from structs_in(child)


def test_every_field_has_a_sample():
    declared, sampled = set(), set()
    for file, kind in SAMPLES.items():
        for struct in structs_in(read_document(kind, file)):
            for field in msgspec.structs.fields(struct):
                owner = next(each for each in type(struct).__mro__[::-1] if hasattr(each, field.name))
                declared.add(name := f"{owner.__name__}.{field.name}")
                default = field.default_factory() if callable(field.default_factory) else field.default
                if getattr(struct, field.name) != default or field.name == "format_version":
                    sampled.add(name)

    assert sorted(declared - sampled) == []


@pytest.mark.parametrize("file", [file for file in SAMPLES if file.is_relative_to(STORED / "v3")])
def test_reading_loses_no_value(file):
    again = json.loads(encode_document(read_document(SAMPLES[file], file)))

    assert leaves(json.loads(file.read_text())) - leaves(again) == set()


def test_a_disturbed_regression_and_a_minor_one_leave_a_night_undecided():
    assert read_document(Comparison, STORED / "v3/rare/disturbed-verdicts.json").outcome == "undecided"
