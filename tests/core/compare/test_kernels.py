"""Kernels as subjects, on the recorded MI300X profiles."""

import json
import logging
import signal
from statistics import median

import pytest

from airflow_rocprof.cli import main
from airflow_rocprof.core.ab.running import judge_ab, measure_ab
from airflow_rocprof.core.history.nights import read_night
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.packaging.build import build_package
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.rocpd.kernel_times import kernel_times
from airflow_rocprof.core.util.errors import InputError
from tests.profiles import change, copy_recorded, make_profile, recorded_profiles, rows

DISPATCHES = "rocpd_kernel_dispatch{uuid}"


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


def test_times_agree_with_amds_own_view():
    for database in recorded_profiles():
        expected = {}
        sizes = "printf('%dx%dx%d', grid_x, grid_y, grid_z)"
        for name, grid, duration in rows(database, f"SELECT name, {sizes}, duration FROM kernels"):
            expected.setdefault((name, grid), []).append(duration)

        found = {
            (t.kernel, t.shape.launch.grid): (t.ns, t.call_count, t.total_ns)
            for t in kernel_times([database])
        }

        assert expected
        assert found == {key: (median(times), len(times), sum(times)) for key, times in expected.items()}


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


def test_kernels_that_came_went_or_were_called_more_are_listed_and_pass(tmp_path, command):
    before = night(tmp_path, "1", {"kept": [1000], "old": [500]})
    now = night(tmp_path, "2", {"kept": [1000, 1000], "fresh": [700]})

    table = command("compare", now, "--baseline", before, "--of", "kernels")

    lines = {line.split()[0]: line for line in table.splitlines()}
    assert "fresh grid=" in lines["new"]
    assert "old grid=" in lines["vanished"]
    assert "calls 1 -> 2; total 1,000 -> 2,000 ns" in lines["unchanged"]
    assert "(+80.0%). Calls: 2 -> 3." in lines["Kernels:"]
    assert "1 vanished</summary>" in command("compare", now, "--baseline", before, "--format", "markdown")


def test_either_the_small_file_or_the_databases_will_do(tmp_path):
    new, old = night(tmp_path, "1", {"a": [100, 300]}), night(tmp_path, "2", {"a": [100, 300]})
    for database in new.glob("*.db"):
        database.unlink()
    (old / "kernels.json").unlink()

    assert [timing.ns for timing in read_night(new).timings.values()] == [200]
    assert read_night(new).timings == read_night(old).timings


def test_a_changed_file_of_kernels_is_refused(tmp_path):
    file = night(tmp_path, "1", {"a": [100]}) / "kernels.json"
    file.write_text(file.read_text().replace("100", "900"))

    with pytest.raises(InputError, match=r"kernels\.json is damaged"):
        read_night(file.parent)


def test_history_and_rank_show_kernels(tmp_path, command):
    night(tmp_path, "1", {"a": [1000], "b": [10]})
    last = night(tmp_path, "2", {"a": [2000], "c": [1, 1, 5000]})

    listed = json.loads(command("history", last.parent, "--format", "json"))
    command("history", last.parent, "--out", tmp_path / "history.html")
    ranked = json.loads(command("rank", last, "--format", "json"))

    verdicts = {row["kernel"]: row["verdict"] for row in listed if row["night"] == last.name}
    assert verdicts == {"a": "regressed", "b": "vanished", "c": "new"}
    assert {row["m"] for row in listed} == {None}
    assert "3 kernels" in (tmp_path / "history.html").read_text()
    assert [(row["kernel"], row["total_ns"]) for row in ranked] == [("c", 5002), ("a", 2000)]
    assert "FLOP" not in command("rank", last)


def test_two_commands_with_the_same_kernels_are_judged_apart(node):
    for name in ("train", "serve"):
        node.profile(command=["true"], command_name=name, name=name)
    package, _ = build_package(sorted(node.folder.glob("result-*")), node.folder / "both")

    assert {series.shape.launch.command for series in read_night(package).timings} == {"train", "serve"}


def test_an_ab_of_a_command_judges_its_kernels(node):
    recordings = ("mi300x_rocm7.1.1_bmm_pid21_results.db", "mi300x_rocm7.1.1_ck-bmm_pid28_results.db")
    a, b = (Build(env={"STANDIN_DATABASE": name}) for name in recordings)
    measure_ab(ProfileRequest(command=["true"]), a, b, out := node.folder / "ab", node.settings)

    comparison = judge_ab(out)
    package, _ = build_package([out], node.folder / "package", comparison=comparison)

    counts = comparison.counts()
    assert (counts["new"] > 0, counts["vanished"] > 0, counts["missing"]) == (True, True, 0)
    assert judge_ab(package).verdicts == comparison.verdicts
    assert "Time by kernel and launch size" in (package / "report.html").read_text()
