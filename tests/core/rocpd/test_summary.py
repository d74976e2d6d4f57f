import statistics
from collections import defaultdict

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.summary import summarize
from airflow_rocprof.core.rocpd.write import label_shard
from airflow_rocprof.core.util.errors import InputError
from tests.profiles import change, gpu, insert, make_profile, recorded_profiles, rows, uuid_of


def figures(values, whole):
    deviation = statistics.stdev(values) if len(values) > 1 else 0
    share = 100 * sum(values) / whole if whole else 0
    return [len(values), sum(values), statistics.mean(values), share, min(values), max(values), deviation]


def assert_matches(summary, calls):
    """``calls`` has a name and a value for each call."""
    named = defaultdict(list)
    for name, value in calls:
        named[name].append(value)
    whole = sum(value for _, value in calls)
    assert {name: row for name, *row in summary} == {
        name: pytest.approx(figures(values, whole), rel=1e-12) for name, values in named.items()
    }


@pytest.mark.parametrize(("subject", "view"), [("kernels", "kernels"), ("api", "regions")])
def test_figures_agree_with_the_recorded_files_own_views(subject, view):
    calls = [row for path in recorded_profiles() for row in rows(path, f"SELECT name, duration FROM {view}")]

    assert_matches(summarize(recorded_profiles(), of=subject).rows, calls)


def test_a_merged_file_agrees_with_its_top_kernels(tmp_path):
    (merged,) = merge(recorded_profiles(), tmp_path / "all.db")
    top = rows(merged, "SELECT name, total_calls, total_duration * 1000, percentage FROM top_kernels")

    summary = summarize([merged])

    assert [(*row[:3], row[4]) for row in summary.rows] == [pytest.approx(row) for row in top]
    assert summary == summarize(recorded_profiles())


@settings(max_examples=20)
@example(durations=[10**13, 10**13 + 1, 10**13 + 2])
@example(durations=[0, 0])
@given(durations=st.lists(st.integers(-(10**5), 10**14), min_size=1, max_size=20))
def test_the_deviation_is_exact_at_any_scale(tmp_path_factory, durations):
    path = make_profile(tmp_path_factory.mktemp("profile") / "a.db", {"gemm": durations})

    assert_matches(summarize([path]).rows, [("gemm", duration) for duration in durations])


def test_by_device_joins_processes_and_parts_hosts(tmp_path):
    for number, device in enumerate([gpu(10), gpu(2), gpu(2), gpu(2, host="node-b")]):
        make_profile(tmp_path / f"{number}.db", device=device)

    summary = summarize([tmp_path], by="device")

    assert summary.columns[:5] == ["Hostname", "Device", "Model", "Name", "Calls"]
    assert [(row[0], row[1], row[4], row[7]) for row in summary.rows] == [
        ("node-a", "GPU 2 (node 2)", 4, 100),
        ("node-a", "GPU 10 (node 10)", 2, 100),
        ("node-b", "GPU 2 (node 2)", 2, 100),
    ]


def test_by_shard_outlives_a_merge_and_parts_processes_with_one_pid(tmp_path):
    paths = [make_profile(tmp_path / f"{number}.db") for number in range(4)]
    for path in paths[:2]:
        label_shard(path, "first try")
        label_shard(path, "shard-0")

    summary = summarize(merge(paths, tmp_path / "all.db"), by="shard")

    unlabelled = {f"node-a/7/{uuid_of(path)[1:].replace('_', '-')}": 2 for path in paths[2:]}
    assert {row[0]: row[2] for row in summary.rows} == {"shard-0": 4} | unlabelled


def test_copies_belong_to_their_gpu(tmp_path):
    path = make_profile(tmp_path / "a.db")
    insert(path, "info_agent", id=9, type="CPU")
    for name_id, name, source, target in ((50, "TO_DEVICE", 9, 1), (51, "TO_HOST", 1, 9)):
        insert(path, "string", id=name_id, string=name)
        for end in (name_id, 70):
            insert(
                path,
                "memory_copy",
                name_id=name_id,
                start=0,
                end=end,
                src_agent_id=source,
                dst_agent_id=target,
            )

    calls = [("TO_DEVICE", 50), ("TO_DEVICE", 70), ("TO_HOST", 51), ("TO_HOST", 70)]
    assert_matches(summarize([path], of="copies").rows, calls)
    assert {row[1] for row in summarize([path], of="copies", by="device").rows} == {"GPU 0 (node 0)"}


def test_markers_are_not_api_calls(tmp_path):
    path = make_profile(tmp_path / "a.db")
    for number, category in enumerate(["HIP_RUNTIME_API", "MARKER_CORE_RANGE_API", "rocm_marker_api"], 50):
        insert(path, "string", id=number, string=category)
        insert(path, "event", id=number, category_id=number)
        insert(path, "region", name_id=number, event_id=number, start=0, end=5)

    assert_matches(summarize([path], of="api").rows, [("HIP_RUNTIME_API", 5)])


def test_counters_agree_with_amds_view_and_leave_out_samples_and_infinities(tmp_path):
    path = make_profile(tmp_path / "a.db", {"gemm": [1, 1], "fill": [1]})
    for pmc, name in enumerate(["SQ_WAVES", "VALUBusy"]):
        insert(path, "info_pmc", id=pmc, name=name)
        for event in (1, 2, 3):
            for instance in (0.25, 100_000.0 * event):
                insert(path, "pmc_event", pmc_id=pmc, event_id=event, value=instance + pmc)
    change(
        path, *rows(recorded_profiles()[0], "SELECT sql FROM sqlite_master WHERE name LIKE 'counters_c%'")[0]
    )
    calls = rows(path, "SELECT kernel_name, value FROM counters_collection WHERE counter_name = 'VALUBusy'")
    change(path, "ALTER TABLE rocpd_pmc_event{uuid} ADD sample_id")
    insert(path, "pmc_event", pmc_id=1, event_id=1, value=5, sample_id=1)
    insert(path, "pmc_event", pmc_id=1, event_id=1, value=float("inf"))

    summary = summarize([path], of="counters")

    assert [row[0] for row in summary.rows] == ["SQ_WAVES"] * 2 + ["VALUBusy"] * 2
    assert_matches([row[1:] for row in summary.rows[2:]], calls)


def test_a_dispatch_without_a_symbol_still_counts(tmp_path):
    change(path := make_profile(tmp_path / "a.db"), "DELETE FROM rocpd_info_kernel_symbol{uuid}")

    assert_matches(summarize([path]).rows, [("(unknown)", 100), ("(unknown)", 300)])


def test_what_cannot_be_summarised_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"schema 4\.0\.0"):
        summarize([make_profile(tmp_path / "a.db", version="4.0.0")])
    with pytest.raises(InputError, match="no device"):
        summarize([tmp_path], of="api", by="device")
