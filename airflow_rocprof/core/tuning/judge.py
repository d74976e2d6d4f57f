"""Make one file of the shards' entries, and say what it gains."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.measure.result_folder import OUT_FOLDER
from airflow_rocprof.core.model.comparisons import AbResult, TunedShape, Tuning, TuningResult
from airflow_rocprof.core.model.measurements import Measurement, read_measurements
from airflow_rocprof.core.model.shard_result import RESULT_FILE, BuildRecord, ShardResult
from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.model.timings import typical_timings
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.tuning.procedure import DEFAULT, OUTCOME_FILE, TUNED, ShardOutcome
from airflow_rocprof.core.tuning.servers import is_model, own_kernels
from airflow_rocprof.core.tuning.tuner import TuningFile
from airflow_rocprof.core.tuning.tuners import TUNERS
from airflow_rocprof.core.util.documents import read_document


@dataclass(frozen=True, kw_only=True)
class TunedShard:
    name: str
    device_model: str
    builds: Sequence[BuildRecord]
    rows: Sequence[Measurement]
    outcome: ShardOutcome
    file: TuningFile

    @classmethod
    def read(cls, folder: Path) -> Self:
        result = read_document(ShardResult, folder / RESULT_FILE)
        outcome = read_document(ShardOutcome, folder / OUT_FOLDER / OUTCOME_FILE)
        tuner = TUNERS[outcome.tuner]
        return cls(
            name=result.name,
            device_model=result.device.model,
            builds=result.builds,
            rows=read_measurements(folder),
            outcome=outcome,
            file=tuner.parse((folder / OUT_FOLDER / tuner.device_file).read_text(encoding="utf-8")),
        )

    @property
    def made_for(self) -> str:
        return f"version {self.file.version} on {self.device_model}"

    def rows_of(self, build: int) -> list[Measurement]:
        return [row for row in self.rows if row.build == self.builds[build].name]

    def fresh_rows(self, build: int) -> list[Measurement]:
        """Of the shapes that the file has an entry for."""
        first, without = self.outcome.first_fresh_round, dict(self.outcome.reasons)
        rows = (row for row in self.rows_of(build) if (row.round or 0) >= first and row.shape not in without)
        return [replace(row, call_count=row.call_count or 1) for row in rows]


def read_tuned_shards(folders: Iterable[Path]) -> list[TunedShard]:
    """Those that came to their end."""
    return [TunedShard.read(each) for each in folders if (each / OUT_FOLDER / OUTCOME_FILE).exists()]


def combine(
    shards: Sequence[TunedShard],
    margin: float,
    failed: Mapping[Subject, str],
    planned: int = 0,
    benchmark_format: str = "",
    disturbed: Sequence[str] = (),
) -> TuningResult:
    tuner = shards[0].outcome.tuner if shards else "hipblaslt"
    shards, errors = _usable(shards)
    a, b = ([row for shard in shards for row in shard.fresh_rows(build)] for build in (DEFAULT, TUNED))
    default, tuned = shards[0].builds if shards else [BuildRecord(name="default"), BuildRecord(name="tuned")]
    timings = AbTimings(a=a, b=b, build_a=default, build_b=tuned, failed=failed, shards=planned)
    comparison = compare_paired(timings, criteria := Criteria(min_change=margin))
    shapes = [
        replace(each, own_kernels=own_kernels(each.shape, benchmark_format, shard.device_model, tuner))
        for shard in shards
        for each in _shapes(shard, comparison)
        if each.shape not in failed
    ]
    shapes.sort(key=lambda each: (bool(each.own_kernels), -each.saved_ns))
    tuning = Tuning(shapes=shapes, errors=errors, tuner=tuner, of_model=is_model(benchmark_format))
    if files := [shard.file for shard in shards if shard.file.entries]:
        file = files[0]._replace(entries=[entry for each in files for entry in each.entries])
        tuning.text, tuning.entries, tuning.library_version = file.text(), len(file.entries), file.version
    gaining = {each.shape: each for each in shapes if not (each.reason or each.own_kernels)}
    a, b = ([row for row in rows if row.shape in gaining] for rows in (a, b))
    if interval := compare_paired(dataclasses.replace(timings, a=a, b=b), criteria).interval:
        # The interval is of the gaining shapes alone, so scale it to the time of all.
        share = sum(each.call_count * each.before_ns for each in gaining.values()) / tuning.before_ns
        tuning.low, tuning.high = share * interval[0], share * interval[1]
    check = replace(comparison, notes=errors, uncompared=len(errors), uncompared_reasons=errors, strict=True)
    check.disturbed = list(disturbed)
    return TuningResult(tuning=tuning, **msgspec.structs.asdict(check))


def _usable(shards: Sequence[TunedShard]) -> tuple[list[TunedShard], list[str]]:
    """A solution's index means something only to one library on one kind of GPU. The commonest wins."""
    kinds = Counter(shard.made_for for shard in shards if shard.file.header and not shard.outcome.error)
    usable, errors = [], [] if shards else ["No shard finished its tuning."]
    for shard in shards:
        if shard.outcome.error:
            errors.append(f"Shard {shard.name}: {shard.outcome.error}")
        elif shard.file.header and shard.made_for != (usual := kinds.most_common(1)[0][0]):
            errors.append(f"Shard {shard.name} is left out: it tuned {shard.made_for}, and others {usual}.")
        else:
            usable.append(shard)
    return usable, errors


def _shapes(shard: TunedShard, comparison: AbResult) -> Iterator[TunedShape]:
    verdicts, reasons = {entry.subject: entry for entry in comparison.verdicts}, dict(shard.outcome.reasons)
    verified, apis = set(shard.outcome.verified), dict(shard.outcome.apis)
    after = {row.shape: row.solution for row in shard.fresh_rows(TUNED)}
    for timing in typical_timings(shard.rows_of(DEFAULT)).values():
        unchanged = TunedShape(
            shape=timing.shape,
            call_count=timing.call_count or 1,
            before_ns=timing.ns,
            after_ns=timing.ns,
            solution_before=timing.solution,
            solution_after=after.get(timing.shape, timing.solution),
            label=timing.label,
            verified=timing.shape in verified,
            apis=apis.get(timing.shape, {}),
        )
        if (entry := verdicts.get(timing.shape)) and entry.ns and entry.baseline_ns:
            yield replace(
                unchanged, before_ns=entry.baseline_ns, after_ns=entry.ns, low=entry.low, high=entry.high
            )
        else:
            yield replace(unchanged, reason=reasons.get(timing.shape, "The search named no winner."))
