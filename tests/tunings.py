"""Tunings without a device: the real procedure and the real judge, on timings that functions make."""

from types import SimpleNamespace

from msgspec.structs import replace

from airflow_rocprof.core.measure.turns import kept_measurements
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shard_result import BuildRecord, MissingShape
from airflow_rocprof.core.tuning.hipblaslt import HIPBLASLT
from airflow_rocprof.core.tuning.judge import TunedShard
from airflow_rocprof.core.tuning.procedure import TUNED, Procedure, ShardOutcome
from airflow_rocprof.core.tuning.stages import TuneOptions
from airflow_rocprof.core.util.documents import read_document

BUILDS = [BuildRecord(name=name) for name in ("default", "tuned")]
COLUMNS = "transA,transB,m,n,k,batch_count,a_type,b_type,c_type,solution_index"
DEFAULT_SOLUTION = 1


def tune(folder, calls, search, time, *, shards=1, version="abc", ignore=False, is_right=None, **options):
    """``search(shape)`` names the winner. ``time(shape, solution)`` is a timing, or None for a crash.

    ``is_right(shape, solution)`` is what a check of the result finds. By default it finds nothing wrong.
    """
    procedure, done = Procedure(TuneOptions(**options), {}, shards), []
    keys = {shape: HIPBLASLT.key_of(shape) for shape in calls}
    while turns := procedure(done):
        for turn in turns:
            (out_dir := folder / f"{turn.round}-{turn.build}").mkdir(parents=True)
            chosen = {
                shape: DEFAULT_SOLUTION for shape in calls if turn.shapes is None or shape in turn.shapes
            }
            if turn.step == "searching":
                chosen = {shape: search(shape) for shape in chosen}
                lines = (f"{COLUMNS}\n{','.join(keys[shape])},{index}\n" for shape, index in chosen.items())
                (out_dir / "tuning.txt").write_text(f"Git Version: {version}\n{''.join(lines)}")
            elif turn.build == TUNED and not ignore:
                entries = HIPBLASLT.parse((folder / "tuning.txt").read_text()).entries
                file = {entry.key: int(entry.solution) for entry in entries}
                chosen = {shape: file.get(keys[shape], DEFAULT_SOLUTION) for shape in chosen}
            labels = {"build": BUILDS[turn.build].name, "round": turn.round, "shard": folder.name}
            rows = [
                Measurement(shape, time(shape, index), solution=str(index), call_count=calls[shape], **labels)
                for shape, index in chosen.items()
            ]
            if turn.step == "verifying":
                rows = [
                    replace(r, validated=True)
                    for r in rows
                    if not is_right or is_right(r.shape, int(r.solution))
                ]
            done.append(
                SimpleNamespace(
                    turn=turn,
                    job=SimpleNamespace(out_dir=out_dir, tools=SimpleNamespace(seen_environment={})),
                    error="",
                    planned=calls,
                    measurements=[row for row in rows if row.ns],
                    missing=[
                        MissingShape(row.shape, folder.name, "It crashed.")
                        for row in rows
                        if not (row.ns or turn.may_fail)
                    ],
                )
            )
    return TunedShard(
        name=folder.name,
        device_model="GPU",
        builds=BUILDS,
        rows=list(kept_measurements(done)),
        outcome=read_document(ShardOutcome, folder / "tuning.json"),
        file=HIPBLASLT.parse((folder / "tuning.txt").read_text()),
    )
