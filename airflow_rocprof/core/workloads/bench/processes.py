"""Starts one process of a benchmark program, for one call or for many, and stops it if it hangs."""

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from airflow_rocprof.core.benchmarks.yaml_io import dump_flow_line
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import PROGRAM_LOOPS, chosen_loops
from airflow_rocprof.core.process.activity import seconds_since_write
from airflow_rocprof.core.process.steps import StepOutcome, run_step
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.journal import Site, Started, note
from airflow_rocprof.core.workloads.bench.output import NoTiming, read_results
from airflow_rocprof.core.workloads.bench.records import as_record

# A call hangs when it is silent for this long, beyond so many times what it should take.
_PATIENCE_SECONDS = 600
_SLOWNESS = 20
_LEAST_PATIENCE_SECONDS = 10
_SHARE_OF_TIMEOUT = 0.25


class Stage(NamedTuple):
    """One pass over the calls."""

    name: str
    profiled: bool = False


class Ending(NamedTuple):
    outcome: StepOutcome
    results: Mapping[Shape, Measurement | NoTiming]


class Processes:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._numbers = itertools.count(1)
        self.call_seconds: dict[Shape, float] = {}
        """The latest time of each shape's call."""

    def run(self, calls: Sequence[BenchCall], stage: Stage, *, batched: bool) -> Ending:
        site, number = self._site, f"{next(self._numbers):03}"
        output = Path(site.out_dir, f"{number}_{stage.name}.txt")
        step = site.profiled if stage.profiled and site.profiled else site.bare
        if batched:
            arguments = self._write_batch(calls, output.with_suffix(".yaml"))
        else:
            arguments = site.program.arguments(calls[0].options)
        step = step._replace(argv=[*step.argv, *arguments])
        started = Started(stage.name, list(calls), step.argv, str(output))
        site.running_output.write_bytes(b"")
        note(site.work_dir, started)
        profile_dir = Path(site.profile_dir)
        profile_dir.mkdir()
        patience = max(map(self._patience, calls))
        outcome = run_step(step, lambda quiet: self._is_stuck(quiet, patience))
        site.running_output.rename(output)
        if any(profile_dir.iterdir()):
            profile_dir.rename(profile_dir.with_name(number))
        else:
            profile_dir.rmdir()
        results = read_results(started.lines(), calls, site.program)
        self.call_seconds |= {shape: r.ns / 1e9 for shape, r in results.items() if isinstance(r, Measurement)}
        return Ending(outcome, results)

    def _write_batch(self, calls: Sequence[BenchCall], path: Path) -> list[str]:
        records = (as_record(call.options, self._site.program) for call in calls)
        path.write_text("".join(f"- {dump_flow_line(record)}" for record in records if record))
        any_stride = any("any_stride" in call.options for call in calls)
        return ["--yaml", str(path), *(["--any_stride"] if any_stride else [])]

    def _patience(self, call: BenchCall) -> float:
        limit = self._site.silence_timeout or math.inf
        if "v" in call.options or call.searches:
            return limit  # Nothing tells how long the CPU's product takes, or how many solutions there are.
        loops = sum(PROGRAM_LOOPS._replace(**chosen_loops(call.options)))
        expected = loops * (self.call_seconds.get(call.shape) or model_seconds(call.shape))
        share = max(_LEAST_PATIENCE_SECONDS, _SHARE_OF_TIMEOUT * (self._site.timeout or math.inf))
        return min(limit, min(_PATIENCE_SECONDS, share) + _SLOWNESS * expected)

    def _is_stuck(self, quiet: float, patience: float) -> bool:
        site = self._site
        # This sign of life keeps the supervisor from ending the whole shard for one call's silence.
        Path(site.work_dir, "watching").touch()
        if quiet <= patience:
            return False
        since_output = time.time() - site.running_output.stat().st_mtime
        return min(since_output, seconds_since_write(site.profile_dir)) > patience
