"""Tunings without a device: the real procedure and the real judge, on timings that functions make."""

from types import SimpleNamespace

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shard_result import BuildRecord, MissingShape
from airflow_rocprof.core.tuning.entries import TuningFile, key_of
from airflow_rocprof.core.tuning.judging import TunedShard
from airflow_rocprof.core.tuning.options import TuneOptions
from airflow_rocprof.core.tuning.outcome import SEARCH, TUNED, ShardOutcome
from airflow_rocprof.core.tuning.procedure import Procedure
from airflow_rocprof.core.util.documents import read_document

BUILDS = [BuildRecord(name=name) for name in ("default", "tuned", "search")]
DEFAULT_SOLUTION = 1


def tune(folder, calls, search, time, *, shards=1, version="abc", ignore=False, **options):
    """``search(shape)`` names the winner. ``time(shape, solution)`` is a timing, or None for a crash."""
    procedure, done = Procedure(TuneOptions(**options), shards), []
    keys = {shape: key_of(shape) for shape in calls}
    while turns := procedure(done):
        for turn in turns:
            (out_dir := folder / f"{turn.round}-{turn.build}").mkdir(parents=True)
            chosen = {
                shape: DEFAULT_SOLUTION for shape in calls if turn.shapes is None or shape in turn.shapes
            }
            if turn.build == SEARCH:
                chosen = {shape: search(shape) for shape in chosen}
                rows = (keys[shape] | {"solution_index": str(index)} for shape, index in chosen.items())
                lines = (f"{','.join(row)}\n{','.join(row.values())}\n" for row in rows)
                (out_dir / "tuning.txt").write_text(f"Git Version: {version}\n{''.join(lines)}")
            elif turn.build == TUNED and not ignore:
                entries = TuningFile.parse((folder / "tuning.txt").read_text()).entries
                file = {tuple(entry.cells.values())[:-1]: int(entry.solution) for entry in entries}
                chosen = {shape: file.get(tuple(keys[shape].values()), DEFAULT_SOLUTION) for shape in chosen}
            labels = {"build": BUILDS[turn.build].name, "round": turn.round, "shard": folder.name}
            rows = [
                Measurement(shape, time(shape, index), solution=str(index), call_count=calls[shape], **labels)
                for shape, index in chosen.items()
            ]
            done.append(
                SimpleNamespace(
                    turn=turn,
                    job=SimpleNamespace(out_dir=out_dir),
                    error="",
                    measurements=[row for row in rows if row.ns],
                    missing=[
                        MissingShape(row.shape, folder.name, "It crashed.") for row in rows if not row.ns
                    ],
                )
            )
    return TunedShard(
        name=folder.name,
        device_model="GPU",
        builds=BUILDS,
        rows=[row for turn in done for row in turn.measurements],
        outcome=read_document(ShardOutcome, folder / "tuning.json"),
        file=TuningFile.parse((folder / "tuning.txt").read_text()),
    )
