import pytest

from airflow_rocprof.core.model.manifest import ShardRecord
from airflow_rocprof.core.report.timeline import build_timeline
from tests.core.report.nights import gpu, shard


def test_idle_time_counts_gaps_late_starts_and_early_ends():
    timeline = build_timeline(
        [shard("c", 20, 50, device=gpu(1)), shard("b", 60, 110), shard("a", 10, 50), ShardRecord(name="lost")]
    )

    assert [[bar.result.name for bar in lane.bars] for lane in timeline.lanes] == [["a", "b"], ["c"]]
    assert timeline.span == 100
    assert [timeline.idle(lane) for lane in timeline.lanes] == pytest.approx([0.1, 0.7])
    assert timeline.idle() == pytest.approx(0.4)


def test_overlapping_shards_count_once():
    timeline = build_timeline(
        [shard("a", 0, 50), shard("b", 10, 20), shard("c", 40, 60), shard("d", 90, 100)]
    )

    assert timeline.idle() == pytest.approx(0.3)


def test_a_device_is_idle_while_its_shards_compile():
    timeline = build_timeline([shard("a", 0, 80, lease_seconds=20), shard("b", 0, 100, lease_seconds=30)])

    assert timeline.idle() == pytest.approx(0.5)


def test_equal_devices_of_two_hosts_get_a_lane_each():
    timeline = build_timeline([shard("a", device=gpu(host="y")), shard("b", device=gpu(host="x"))])

    assert [lane.label for lane in timeline.lanes] == ["x GPU 0", "y GPU 0"]


def test_shards_without_results_make_no_timeline():
    assert build_timeline([ShardRecord(name="lost")]) is None


def test_hosts_are_told_apart_wherever_their_names_differ():
    hosts = [f"gpu-{rack}.performance.cluster.example.com" for rack in ("rack1-node07", "rack2-node07")]
    hosts += [f"airflow-workers-for-the-mi300x-pool-{number}" for number in (1, 2)]

    labels = [lane.label for lane in build_timeline([shard(h, device=gpu(host=h)) for h in hosts]).lanes]

    assert len(set(labels)) == 4
    assert all(len(label) < 36 and label.endswith(" GPU 0") for label in labels)
    assert labels[2].startswith("gpu-rack1-node07")
