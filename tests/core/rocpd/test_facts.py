import pytest

from airflow_rocprof.core.model.shard_result import KernelResources
from airflow_rocprof.core.rocpd import facts
from airflow_rocprof.core.util.errors import InputError
from tests.profiles import make_profile, recorded_profiles, rows


def test_recorded_profiles_are_sound_and_counted():
    for path in recorded_profiles():
        facts.check_database(path)

    assert sum(map(facts.dispatch_count, recorded_profiles())) == 1957


def test_resources_are_those_of_the_kernels_view():
    path = recorded_profiles()[-1]
    figures = "vgpr_count, accum_vgpr_count, sgpr_count, max(lds_size), max(scratch_size)"
    expected = rows(path, f"SELECT name, {figures} FROM kernels GROUP BY name")

    assert facts.kernel_resources([path]) == {name: KernelResources(*rest) for name, *rest in expected}


def test_a_zeroed_page_is_found(tmp_path):
    path = make_profile(tmp_path / "a.db", {"gemm": range(1, 300)})
    path.write_bytes(path.read_bytes()[:-4096] + bytes(4096))

    with pytest.raises(InputError, match=r"a\.db is damaged"):
        facts.check_database(path)
