import json

from tests.gpu_host import GIB, GpuHost
from tests.support import cli


def test_each_gpu_is_listed_with_its_load_and_its_holder(tmp_path, monkeypatch):
    host = GpuHost(tmp_path, monkeypatch)
    host.set_load(1, busy=97, used_gib=3)
    with host.lease(0, job="night_03"):
        entries, table = json.loads(cli("devices", "--json").stdout), cli("devices").stdout.splitlines()

    assert len(entries) == len(table) - 1 == 8
    assert entries[0]["lease_holder"].startswith("night_03 (")
    assert entries[1] == {
        "index": 1,
        "id": host.gpus[1].id,
        "model": "gfx90a 104CU 0x740f",
        "gfx_target": "gfx90a",
        "pci_address": "0000:43:00.0",
        "uuid": f"GPU-{5847760019078012339:016x}",
        "busy_percent": 97,
        "memory_used_bytes": 3 * GIB,
        "memory_total_bytes": 64 * GIB,
        "lease_holder": None,
        "foreign_work": True,
        "passed_over": False,
    }
    assert "leased to night_03" in table[1]
    assert table[2].split()[6:8] == ["3.0/64.0", "97%"]


def test_without_a_gpu_the_list_is_empty_and_the_cause_is_given(tmp_path):
    done = cli("devices", "--json", "--sysroot", tmp_path)

    assert json.loads(done.stdout) == []
    assert "dev/kfd" in done.stderr
