"""Verdicts on a job with several ranks, whose profiles are made up."""

import random

from msgspec.structs import replace

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.stages import judge_night
from airflow_rocprof.core.package.build import build_package
from airflow_rocprof.core.rocpd.facts import kernel_times
from tests.ranks import ALL_REDUCE, GEMM, add_copy, make_job, make_rank
from tests.support import cli

MS = 10**6
USUAL = {"gemm_ns": [500 * MS] * 4, "steps": 5, "transfer_ns": 100 * MS, "pause_ns": 10 * MS}
ONE_SLOW = {"gemm_ns": [500 * MS, 500 * MS, 750 * MS, 500 * MS]}


def night(folder, name, **changes):
    return build_package([make_job(folder / name, **USUAL | changes)], folder / f"{name}.rpdb")[0]


def verdicts(comparison):
    return {entry.subject.name: entry.verdict for entry in comparison.verdicts}


def test_a_slow_rank_is_named_and_not_the_collective_that_waits_for_it(tmp_path):
    done = cli("compare", night(tmp_path, "b", **ONE_SLOW), "--baseline", night(tmp_path, "a"), status=1)

    answer = done.stdout + done.stderr
    assert "GEMMs grew, 2.50 s -> 3.75 s; the slowest is rank 2 (GPU 2)" in answer
    assert "nccl" not in answer


def test_a_collective_that_is_slower_on_every_rank_is_named(tmp_path):
    comparison = judge_night(night(tmp_path, "b", transfer_ns=300 * MS), night(tmp_path, "a"), Criteria())

    assert verdicts(comparison) == {GEMM: "unchanged", ALL_REDUCE: "regressed"}
    assert comparison.overall.causes == ("collectives grew, 500 ms -> 1.50 s",)


def test_longer_pauses_are_named_for_the_span(tmp_path):
    comparison = judge_night(night(tmp_path, "b", pause_ns=510 * MS), night(tmp_path, "a"), Criteria())

    assert (comparison.overall.verdict, comparison.overall.causes) == ("unchanged", ())
    assert comparison.span.causes == ("idle time grew, 40.0 ms -> 2.04 s",)


def test_a_longer_copy_is_not_taken_for_idle_time(tmp_path):
    for name, ms in (("a", 100), ("b", 3000)):
        file = make_rank(
            tmp_path / f"{name}.db", [(GEMM, 0, 2000 * MS), (GEMM, (2000 + ms) * MS, (4000 + ms) * MS)]
        )
        add_copy(file, 2000 * MS, (2000 + ms) * MS)

    comparison = judge_night(tmp_path / "b.db", tmp_path / "a.db", Criteria())

    assert comparison.span.causes == ("copies grew, 100 ms -> 3.00 s",)


def test_a_standing_slowdown_is_held_against_a_good_night(tmp_path):
    earlier = [night(tmp_path, f"a{number}") for number in range(3)] + [night(tmp_path, "b", **ONE_SLOW)]

    comparison = judge_night(night(tmp_path, "c", **ONE_SLOW), earlier, Criteria())

    assert comparison.overall.causes[0] == "GEMMs grew, 2.50 s -> 3.75 s"


def test_waiting_is_left_out_of_a_collective_when_the_ranks_take_turns_at_being_late(tmp_path):
    make_rank(tmp_path / "0.db", [(ALL_REDUCE, 0, 100), (ALL_REDUCE, 290, 300)], 0)
    make_rank(tmp_path / "1.db", [(ALL_REDUCE, 80, 100), (ALL_REDUCE, 200, 300)], 1)

    (collective,) = kernel_times(sorted(tmp_path.glob("*.db")))

    assert (collective.ns, collective.call_count, collective.total_ns) == (15, 4, 230)


def test_an_ab_names_the_slow_rank(tmp_path):
    chance, rows = random.Random(0), {"a": [], "b": []}
    for number in range(1, 7):
        for build, changes in (("a", {}), ("b", ONE_SLOW)):
            noise = {"transfer_ns": 100 * MS + chance.randrange(MS)}
            job = make_job(tmp_path / f"{build}{number}", **USUAL | changes | noise)
            rows[build] += [replace(row, round=number) for row in kernel_times(sorted(job.glob("*.db")))]

    comparison = compare_paired(AbTimings(**rows, of="kernels"), Criteria())

    assert verdicts(comparison) == {GEMM: "regressed", ALL_REDUCE: "unchanged"}
    assert comparison.overall.causes[:2] == ("GEMMs grew, 2.50 s -> 3.75 s", "the slowest is rank 2 (GPU 2)")
