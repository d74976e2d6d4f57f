import pytest

from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.shard_folder import ShardFolder
from airflow_rocprof.core.planning.split import plan_split, split_benchmark
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.configs import split
from tests.support import EXAMPLE


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_stale_shards_go_and_other_files_stay(tmp_path):
    split(EXAMPLE, tmp_path, sizes_per_shard=1, name="older")
    (tmp_path / "older_99.yaml").write_bytes((tmp_path / "older_00.yaml").read_bytes())
    (tmp_path / "older_03.yaml").write_text("edited by hand")
    (tmp_path / "example_07.yaml").write_text("mine")
    split(EXAMPLE, tmp_path, shards=1)
    kept = {"older_99.yaml", "older_03.yaml", "example_07.yaml"}
    assert contents(tmp_path).keys() == {"example_00.yaml", "plan.json", *kept}


@pytest.mark.parametrize("name", ["example_00.yaml", "plan.json"])
def test_a_file_in_the_way_stops_the_split_before_any_change(tmp_path, name):
    split(EXAMPLE, tmp_path, sizes_per_shard=3)
    (tmp_path / name).write_text('{"mine": true}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} is in the way"):
        split(EXAMPLE, tmp_path, shards=1)
    assert contents(tmp_path) == before


def test_a_shard_that_is_split_again_in_its_own_folder_stays(tmp_path):
    split(EXAMPLE, tmp_path, sizes_per_shard=6)
    split(tmp_path / "example_01.yaml", tmp_path, shards=1)
    assert contents(tmp_path).keys() == {"example_01.yaml", "example_01_00.yaml", "plan.json"}


def test_several_shards_that_are_split_again_in_their_own_folder_all_stay(tmp_path):
    (benchmark := tmp_path / "list.csv").write_text("m,n,k\n8,8,8\n16,8,8\n")
    out = tmp_path / "plan"
    shards = [shard.file for shard in split_benchmark(benchmark, out, SplitOptions(shards=2)).shards]
    split_benchmark([out / name for name in shards], out, SplitOptions(shards=1, name="joined"))
    assert contents(out).keys() == {"list_00.csv", "list_01.csv", "joined_00.csv", "plan.json"}


def test_an_interrupted_split_leaves_no_plan_and_the_next_clears_up(tmp_path):
    class FullDisk(ShardFolder):
        def write(self, files):
            if len(files) > 1:
                super().write({name: content[:9] for name, content in files.items()})
                raise OSError("No space left on device")
            super().write(files)

    split(EXAMPLE, tmp_path, sizes_per_shard=6, name="older")
    with pytest.raises(OSError, match="No space"):
        FullDisk(tmp_path).install(*plan_split(EXAMPLE, SplitOptions(sizes_per_shard=2)))
    assert "plan.json" not in contents(tmp_path)
    split(EXAMPLE, tmp_path, shards=1)
    assert contents(tmp_path).keys() == {"example_00.yaml", "plan.json"}
