"""Kernels as subjects, on the recorded MI300X profiles."""

import json
import logging
import shutil
import signal
from argparse import Namespace
from statistics import fmean
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from airflow_rocprof.cli import main
from airflow_rocprof.cli._arguments import store_for
from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.stages import AbOptions, judge_ab, measure_ab
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.measurements import KernelTime
from airflow_rocprof.core.model.subjects import Kernel
from airflow_rocprof.core.model.timings import command_times, typical_timings
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.judge import compare
from airflow_rocprof.core.nightly.stages import judge_night
from airflow_rocprof.core.package.build import build_package
from airflow_rocprof.core.report.history.page import overall_times
from airflow_rocprof.core.report.history.trends import Selection, read_trends
from airflow_rocprof.core.rocpd.facts import kernel_times
from airflow_rocprof.core.runs.history import History
from airflow_rocprof.core.runs.run import Run
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.store import LOCAL
from tests.memory_store import attach_empty_store
from tests.nights import read_night
from tests.profiles import change, copy_recorded, insert, make_profile, recorded_profiles, rows
from tests.support import recorded

DISPATCHES = "rocpd_kernel_dispatch{uuid}"
RECORDED = "rocpd/mi300x_rocm7.1.{}_results.db"
CRASHES_IF_TOLD = ["sh", "-c", '[ -z "$CRASH" ] || kill -SEGV $$']


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        capsys.readouterr()
        handler, logger = signal.getsignal(signal.SIGTERM), logging.getLogger("airflow_rocprof")
        level = logger.level
        try:
            assert main(list(map(str, words))) == status
        finally:
            signal.signal(signal.SIGTERM, handler)
            logger.setLevel(level)
        return capsys.readouterr().out

    return run


def night(folder, name, kernels):
    return build_package([make_profile(folder / f"{name}.db", kernels)], folder / "history" / name)[0]


def application(node, name, **commands):
    """A night of named commands, each with its kernels' durations. None is a crash."""
    results = []
    for command_name, kernels in commands.items():
        node.behave(database=make_profile(node.folder / f"{name}-{command_name}.db", kernels))
        build = Build(env={} if kernels else {"CRASH": "1"})
        node.profile(command=CRASHES_IF_TOLD, command_name=command_name, name=command_name, build=build)
        results.append(node.out)
    return build_package(results, node.folder / "history" / name)[0]


def verdicts_in(listed):
    return {entry["kernel"]: entry["verdict"] for entry in json.loads(listed)}


def test_times_agree_with_amds_own_view():
    for database in recorded_profiles():
        expected = {}
        sizes = "printf('%dx%dx%d', grid_x, grid_y, grid_z)"
        for name, grid, duration in rows(database, f"SELECT name, {sizes}, duration FROM kernels"):
            expected.setdefault((name, grid), []).append(duration)

        found = {
            (t.kernel, t.subject.grid): (t.ns, t.call_count, t.total_ns) for t in kernel_times([database])
        }

        assert expected
        assert found == {key: (fmean(times), len(times), sum(times)) for key, times in expected.items()}


def test_a_slower_kernel_of_bare_databases_is_red(tmp_path, command):
    good, bad = copy_recorded(tmp_path / "good.db"), copy_recorded(tmp_path / "bad.db")
    longest = f"SELECT kernel_id FROM {DISPATCHES} ORDER BY end - start DESC LIMIT 1"
    change(bad, f"UPDATE {DISPATCHES} SET end = end + (end - start) WHERE kernel_id = ({longest})")
    before, now = (build_package([path], tmp_path / path.stem)[0] for path in (good, bad))

    listed = json.loads(command("compare", now, "--baseline", before, "--format", "json", status=1))

    (slower,) = [entry for entry in listed if entry["verdict"] == "regressed"]
    assert slower["kernel"] == rows(good, "SELECT name FROM kernels ORDER BY duration DESC")[0][0]
    assert (slower["change"], slower["total_ns"]) == (1, 2 * slower["baseline_total_ns"])
    assert "m" not in slower


def test_kernels_that_came_went_or_were_called_more_are_listed(tmp_path, command):
    before = night(tmp_path, "1", {"kept": [1000], "old": [1700]})
    now = night(tmp_path, "2", {"kept": [1000, 1000], "fresh": [700]})

    table = command("compare", now, "--baseline", before, "--of", "kernels")

    lines = {line.split()[0]: line for line in table.splitlines()}
    assert "fresh grid=" in lines["new"]
    assert "old grid=" in lines["vanished"]
    assert "calls 1 -> 2; total 1,000 -> 2,000 ns" in lines["unchanged"]
    assert "Calls: 2 -> 3." in lines["Kernels:"]
    assert "1 vanished</summary>" in command("compare", now, "--baseline", before, "--format", "markdown")
    junit = ElementTree.fromstring(command("compare", now, "--baseline", before, "--format", "junit"))
    message = junit.find("testsuite/system-out").text.splitlines()
    assert [line.split(" grid=")[0] for line in message if "calls" in line and " grid=" in line] == [
        "new: fresh",
        "vanished: old",
        "with other calls: kept",
    ]


def test_the_new_kernels_that_take_longest_come_first(tmp_path, command):
    before = night(tmp_path, "1", {"kept": [10]})
    now = night(tmp_path, "2", {"kept": [10], "a": [10], "b": [400, 400], "c": [500]})

    lines = command("compare", now, "--baseline", before, status=1).splitlines()[1:4]

    assert [row.split(" grid=")[0][-1] for row in lines] == ["b", "c", "a"]


def test_a_kernel_that_is_back_is_listed(tmp_path, command):
    night(tmp_path, "1", {"kept": [1000], "rare": [500]})
    night(tmp_path, "2", {"kept": [1000]})
    now = night(tmp_path, "3", {"kept": [1000], "rare": [500]})

    assert "calls 0 -> 1; total 0 -> 500 ns" in command("compare", now, "--baseline", now.parent)


def test_markdown_keeps_the_launch_size_of_a_long_name(tmp_path, command):
    good, other = copy_recorded(tmp_path / "good.db", 5), copy_recorded(tmp_path / "ck.db", 6)

    comment = command("compare", other, "--baseline", good, "--format", "markdown")

    (row,) = [line for line in comment.splitlines() if "ck_tile::kentry" in line]
    assert "grid=512x128x1 workgroup=256x1x1" in row


def test_a_run_without_kernels_fails_in_every_format(tmp_path, command):
    before, now = night(tmp_path, "1", {"a": [1000]}), night(tmp_path, "2", {})

    def compare(form):
        return command("compare", now, "--baseline", before, "--format", form, status=1)

    assert "No kernel was recorded." in compare("table")
    assert verdicts_in(compare("json")) == {"a": "vanished"}
    assert "### Failed: " in compare("markdown")
    assert ElementTree.fromstring(compare("junit")).get("failures") == "1"


def test_a_command_on_a_cpu_has_no_kernels_and_fails(node, command):
    node.profile(command=["true"], devices="cpu")

    assert "No kernel was recorded." in command("compare", node.out, "--baseline", node.folder, status=1)


def test_a_crash_costs_its_own_commands_kernels_and_is_no_yardstick(node, command):
    application(node, "1", train={"a": [100]}, serve={"b": [100], "old": [100]})
    crashed = application(node, "2", train=None, serve={"b": [100]})
    mended = application(node, "3", train={"a": [100]}, serve={"b": [100]})

    listed = command("compare", crashed, "--baseline", crashed.parent, "--format", "json", status=1)

    assert verdicts_in(listed) == {"a": "missing", "b": "unchanged", "old": "vanished"}
    assert "Overall time" not in command("compare", crashed, "--baseline", crashed.parent, status=1)
    assert "Calls: 3 -> 2." in command("compare", mended, "--baseline", mended.parent)


def test_a_command_that_fails_after_its_last_kernel_fails_the_comparison(node, command):
    node.behave(database=(profile := make_profile(node.folder / "app.db")))
    node.profile(command=["false"], name="app")

    table = command("compare", node.out, "--baseline", profile, status=1)

    assert "Not every kernel was measured, because app failed." in table


def test_times_under_counters_are_not_held_against_a_plain_trace(tmp_path, command):
    plain, counted = make_profile(tmp_path / "plain.db"), make_profile(tmp_path / "pmc.db", {"gemm": [900]})
    insert(counted, "info_pmc", id=1, name="SQ_WAVES")
    insert(counted, "pmc_event", pmc_id=1, event_id=1, value=4)

    assert "with kernel-trace+counters. Before: " in command(
        "compare", counted, "--baseline", plain, status=3
    )


def test_a_store_gives_the_kernels_history(tmp_path, monkeypatch):
    from airflow_rocprof.storage.objects import open_store

    night(tmp_path, "1", {"a": [100]})
    night(tmp_path, "2", {"a": [100]})
    root = attach_empty_store(monkeypatch)
    objects, key = open_store(root)
    objects.put(str(tmp_path / "history"), f"{key}/train", recursive=True)

    with store_for(Namespace(), root) as store:
        trends = read_trends(store, f"{root}/train", Selection())

    assert [point.verdict for each in trends.nights for point in each.points] == ["new", "unchanged"]


def test_an_applications_package_needs_no_database_for_its_kernels(node):
    package = application(node, "1", train={"a": [100, 300]})
    for database in package.glob("*.db"):
        database.unlink()

    assert [timing.ns for timing in read_night(package).timings.values()] == [200]


def test_a_changed_or_lost_file_of_kernels_is_refused(node):
    file = application(node, "1", train={"a": [100]}) / "kernels.json"
    file.write_text(file.read_text().replace("100", "900"))

    with pytest.raises(InputError, match=r"kernels\.json is damaged"):
        read_night(file.parent)
    file.unlink()
    with pytest.raises(InputError, match=r"kernels\.json is gone"):
        read_night(file.parent)


def test_a_kernel_is_accepted_by_its_functions_name_until_its_times_are_replaced(tmp_path, command):
    night(tmp_path, "1", {"void scale<128u>(int)": [1000], "copy": [500]})
    now = night(tmp_path, "2", {"void scale<128u>(int)": [2000], "copy": [500]})
    command("compare", now, "--baseline", now.parent, status=1)

    command("accept", now, "--shape", "scale")

    command("compare", now, "--baseline", now.parent)
    shutil.rmtree(now)
    (tmp_path / "2.db").unlink()
    night(tmp_path, "2", {"void scale<128u>(int)": [4000], "copy": [500]})
    command("compare", now, "--baseline", now.parent, status=1)


def test_a_benchmarks_kernels_have_a_history_and_can_be_accepted(node, command):
    shard = node.write("gemms.csv", "m,n,k\n64,64,64\n")
    for name, ns in (("1", 1000), ("2", 2000)):
        node.behave(database=make_profile(node.folder / f"{name}.db", {"gemm": [ns]}))
        node.profile(shard, workload="hipblaslt-bench")
        last, _ = build_package([node.out], node.folder / "history" / name)

    listed = command("history", last.parent, "--of", "kernels", "--last", "1", "--format", "json")
    command("accept", last, "--of", "kernels", "--shape", "gemm")

    assert verdicts_in(listed) == {"gemm": "regressed"}
    command("compare", last, "--baseline", last.parent, "--of", "kernels")


def test_history_and_rank_show_kernels(tmp_path, command):
    night(tmp_path, "1", {"a": [1000], "b": [10]})
    last = night(tmp_path, "2", {"a": [2000], "c": [1, 1, 5000]})

    listed = json.loads(command("history", last.parent, "--format", "json"))
    command("history", last.parent, "--out", tmp_path / "history.html")
    ranked = json.loads(command("rank", last, "--format", "json"))

    verdicts = {row["kernel"]: row["verdict"] for row in listed if row["night"] == last.name}
    assert verdicts == {"a": "regressed", "b": "vanished", "c": "new"}
    assert {row["m"] for row in listed} == {None}
    assert [row["total_ns"] for row in listed] == [1000, 10, 2000, 5002, None]
    assert list(overall_times(read_trends(LOCAL, last.parent, Selection())).values()) == [[1010, 7002]]
    assert "3 kernels" in (tmp_path / "history.html").read_text()
    assert [(row["kernel"], row["total_ns"]) for row in ranked] == [("c", 5002), ("a", 2000)]
    assert "FLOP" not in command("rank", last)


def test_two_commands_with_the_same_kernels_are_judged_apart(node):
    for name in ("train", "serve"):
        node.profile(command=["true"], command_name=name, name=name)
    package, _ = build_package(sorted(node.folder.glob("result-*")), node.folder / "both")

    assert {series.subject.command for series in read_night(package).timings} == {"train", "serve"}


def test_an_ab_of_a_command_judges_its_kernels(node):
    recordings = ("mi300x_rocm7.1.1_bmm_pid21_results.db", "mi300x_rocm7.1.1_ck-bmm_pid28_results.db")
    a, b = (Build(env={"STANDIN_DATABASE": name}) for name in recordings)
    measure_ab(ProfileRequest(command=["true"]), out := node.folder / "ab", node.settings, a=a, b=b)

    comparison = judge_ab(out)
    package, _ = build_package([out], node.folder / "package", comparison=comparison)

    counts = comparison.counts()
    assert (counts["new"] > 0, counts["vanished"] > 0, counts["missing"]) == (True, True, 0)
    assert judge_ab(package).verdicts == comparison.verdicts
    assert "Time by kernel and launch size" in (package / "report.html").read_text()


@pytest.mark.parametrize("crashes", ["A", "B"])
def test_an_ab_in_which_a_build_crashes_does_not_pass(node, crashes):
    a, b = (Build(env={"CRASH": "1"} if side == crashes else {}) for side in "AB")
    measure_ab(ProfileRequest(command=CRASHES_IF_TOLD), out := node.folder / "ab", node.settings, a=a, b=b)

    comparison = judge_ab(out)

    assert not comparison.passed
    assert [entry.verdict for entry in comparison.verdicts] == ["missing", "missing"]


def test_builds_with_no_kernel_in_common_are_judged_as_wholes(node):
    profiles = (
        make_profile(node.folder / f"{name}.db", {name: [100] * len(name)}) for name in ("old", "fresh")
    )
    a, b = (Build(env={"STANDIN_DATABASE": str(profile)}) for profile in profiles)
    measure_ab(ProfileRequest(command=["true"]), out := node.folder / "ab", node.settings, a=a, b=b)

    comparison = judge_ab(out)

    assert (comparison.outcome, comparison.alert()) == ("failed", "")
    assert comparison.overall.change == comparison.span.change == pytest.approx(2 / 3)


def test_an_ab_of_a_benchmarks_kernels_traces_every_round_and_sums_the_shards(node):
    profiles = (make_profile(node.folder / f"{ns}.db", {"gemm": [ns]}) for ns in (1000, 2000))
    a, b = (Build(env={"STANDIN_DATABASE": str(profile)}) for profile in profiles)
    for name, m in (("small", 64), ("large", 128)):
        shard = node.write(f"{name}.csv", f"m,n,k\n{m},64,64\n")
        request = ProfileRequest(shard=shard, workload="hipblaslt-bench")
        out = node.folder / "ab" / name
        measure_ab(request, out, node.settings, a=a, b=b, of="kernels", options=AbOptions(max_rounds=2))

    (entry,) = judge_ab(node.folder / "ab", of="kernels").verdicts

    assert (entry.rounds, entry.change, entry.call_count, entry.total_ns) == (2, 1, 2, 4000)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("kernel-swap-green", "took the place of gemm_tile128"),
        ("host-stall-green", "Failed: The time from the first kernel to the last grew"),
        ("driver-event-as-counter", "+200.0%"),
    ],
)
def test_slowdowns_that_once_passed(command, case, said):
    after, before = (recorded(f"failing-inputs/{case}/{name}.db") for name in ("after", "before"))

    assert said in command("compare", after, "--baseline", before, "--format", "markdown", status=1)


def test_the_interval_of_a_short_span_allows_for_its_jitter():
    now, before = (recorded(RECORDED.format(name)) for name in ("0_bmm-1215_pid22", "1_bmm_pid21"))

    span = judge_night(now, before, Criteria()).span

    assert span.verdict == "noisy"
    assert span.low < 0 < 1 < span.change


def test_recorded_runs_are_judged_by_their_whole_time(command):
    def compare(now, before, *options, status=0):
        now, before = (recorded(RECORDED.format(name)) for name in (now, before))
        return command("compare", now, "--baseline", before, *options, status=status)

    slower = compare("0_trace-1126_pid15", "0_bmm-1215_pid22", status=1)
    faster = compare("1_ck-bmm_pid28", "1_bmm_pid21")

    assert "Overall time: +40.1%" in slower
    assert "Overall time: -31.9%" in faster
    assert [line.split()[0] for line in faster.splitlines()[:2] if "fillBuffer" in line] == ["minor"]
    compare("1_ck-bmm_pid28", "1_bmm_pid21", "--min-share", 0, status=1)
    compare("0_bmm-1215_pid22", "1_bmm_pid21")  # One program twice. Its span doubled.


@pytest.mark.parametrize(
    ("kernels", "status"),
    [
        ({"small": [100] * 6 + [1000] * 4}, 1),
        ({"other": [400] * 10}, 1),
        ({"other": [100] * 10}, 0),
    ],
)
def test_a_small_kernel_fails_where_the_whole_proves_nothing(tmp_path, command, kernels, status):
    before = make_profile(tmp_path / "1.db", {"large": [50_000], "small": [100] * 10})
    now = make_profile(tmp_path / "2.db", {"large": [50_000], **kernels})

    command("compare", now, "--baseline", before, status=status)


def test_a_kernel_with_another_launch_size_stays_regressed(tmp_path, command):
    make_profile(tmp_path / "1.db", {"large": [50_000], "small": [100] * 10})
    for name in "23":
        now = make_profile(tmp_path / f"{name}.db", {"large": [50_000], "small": [800] * 5})
        change(now, f"UPDATE {DISPATCHES} SET grid_size_x = 4096 WHERE end - start = 800")

    table = command("compare", now, "--baseline", tmp_path / "1.db", tmp_path / "2.db", status=1)

    assert all(words in table for words in ("+300.0%", "2 nights", "launched before with grid="))


def test_a_fused_kernel_is_not_held_against_one_of_its_parts(tmp_path, command):
    before = make_profile(tmp_path / "1.db", {"add": [100] * 10, "scale": [100] * 20})

    command("compare", make_profile(tmp_path / "2.db", {"fused": [250] * 10}), "--baseline", before)


def test_an_added_command_is_no_slowdown(node, command):
    application(node, "1", train={"a": [100]})
    now = application(node, "2", train={"a": [100]}, serve={"b": [900]})

    assert "Overall time: +0.0%" in command("compare", now, "--baseline", now.parent)


def test_a_drivers_event_is_no_call_of_an_api(command):
    database = recorded("failing-inputs/driver-event-as-counter/after.db")

    assert "KFD" not in command("summary", database, "--of", "api")


def commands(**setups):
    """A run of named commands, each with its one kernel's time and method."""
    kernels = [
        KernelTime(subject=Kernel("k", "1", "1", name), ns=ns, call_count=1, total_ns=ns, method=method)
        for name, (ns, method) in setups.items()
    ]
    return Run(timings=typical_timings(kernels), commands=command_times(kernels), missing={}, of="kernels")


@pytest.mark.parametrize(
    "now",
    [
        {"renamed": (900, "trace")},
        {"train": (100, "trace"), "serve": (100, "trace+2gpus")},
        {"train": (100, "trace"), "serve": (900, "trace+2gpus")},
    ],
)
def test_a_command_without_its_like_in_the_history_is_not_compared(now):
    before = commands(train=(100, "trace"), serve=(100, "trace"))

    comparison = compare(commands(**now), History([before]), Criteria())

    assert (comparison.outcome, comparison.uncompared) == ("undecided", 1)


def test_a_baseline_that_crashed_proves_nothing_of_the_whole(node, command):
    crashed = application(node, "1", train=None, serve={"b": [100]})
    now = application(node, "2", serve={"b": [100] * 9})

    assert "The baseline is partial" in command("compare", now, "--baseline", crashed, status=3)


def test_an_ab_is_undecided_if_one_of_its_commands_was_timed_in_two_ways():
    a, b = (
        [
            replace(row, round=number)
            for row in commands(train=(100, "trace"), serve=serve).timings.values()
            for number in range(1, 6)
        ]
        for serve in ((100, "trace+2gpus"), (900, "trace"))
    )

    comparison = compare_paired(AbTimings(a=a, b=b, of="kernels"), Criteria())

    assert comparison.outcome == "undecided"
    assert "The device model or method differs." in comparison.message()
