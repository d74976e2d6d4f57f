import os
import stat
import subprocess
import threading
import time
from pathlib import Path

import pytest

from airflow_rocprof.core.devices.lease import lease, lease_problems
from airflow_rocprof.core.devices.lease_file import holder_of, lock_path
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util.errors import RocprofError
from tests.gpu_host import GpuHost, as_plain_user


@pytest.fixture
def host(tmp_path, monkeypatch):
    return GpuHost(tmp_path, monkeypatch)


def taken(host, *indices, **wish):
    with host.lease(*indices, **wish) as held:
        return held.device.index


def fail_on(host, index, times):
    for _ in range(times):
        with host.lease(index) as held:
            held.report(failed=True)


def test_the_first_free_gpu_is_taken_and_foreign_work_is_skipped(host):
    host.set_load(1, busy=80)
    with host.lease():
        assert taken(host) == 2
    assert taken(host) == 0


def test_a_wait_that_runs_out_says_what_was_in_the_way(host):
    host.set_load(1, busy=80)
    with host.lease(0, job="night_03"), pytest.raises(RocprofError) as caught:
        taken(host, 0, 1, timeout=0.2)

    assert "GPU 0 (0000:63:00.0) is leased to night_03 (" in str(caught.value)
    assert "GPU 1 (0000:43:00.0) is busy with foreign work (80% load)" in str(caught.value)


def test_a_waiting_job_starts_when_the_foreign_work_ends(host):
    host.set_load(0, busy=80)
    threading.Timer(0.3, host.set_load, [0]).start()

    assert taken(host, 0, timeout=60) == 0


def test_a_process_that_inherited_the_lease_keeps_it(host):
    with host.lease(0) as held:
        orphan = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[held.descriptor])
    with orphan:
        assert taken(host) == 1
    assert taken(host) == 0


def test_a_second_choice_is_taken_only_when_no_other_is_free(host):
    avoid = {"second_choice": [host.gpus[0].id]}
    assert taken(host, 0, 1, **avoid) == 1
    with host.lease(1):
        assert taken(host, 0, 1, **avoid) == 0


def test_a_card_that_keeps_failing_is_passed_over_while_another_is_usable(host, monkeypatch):
    fail_on(host, 0, times=2)
    assert taken(host) == 0
    fail_on(host, 0, times=1)
    assert taken(host) == 1
    with host.lease(1), pytest.raises(RocprofError, match="passed over after failures"):
        taken(host, 0, 1)

    assert taken(host, 0) == 0
    host.set_load(1, busy=99)
    assert taken(host, 0, 1) == 0

    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert taken(host, 0, 2) == 0


def test_a_success_clears_a_cards_record(host):
    fail_on(host, 0, times=2)
    with host.lease(0) as held:
        held.report(failed=False)
    fail_on(host, 0, times=2)

    assert taken(host) == 0


def test_leases_are_shared_between_users_whatever_the_umask(host, tmp_path):
    gpus, folder = host.gpus[:2], tmp_path / "made" / "leases"

    def take():
        with lease(gpus, Settings(lease_dir="made/leases", sysroot="none"), job="theirs", timeout=0) as held:
            return held.device.index, holder_of(gpus[0], Path("made/leases")).split()[0]

    umask = os.umask(0o077)
    try:
        with lease(gpus, Settings(lease_dir=str(folder)), job="ours", timeout=0):
            assert as_plain_user(take, tmp_path) == "(1, 'ours')"
    finally:
        os.umask(umask)
    assert as_plain_user(take, tmp_path) == "(0, 'theirs')"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o1777


@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_a_lock_that_is_no_plain_file_is_refused_and_nothing_is_written(host, tmp_path, plant):
    (precious := tmp_path / "precious").write_text("mine")
    folder = Path(host.settings.lease_dir)
    plant(precious, lock_path(host.gpus[0], folder))

    assert "0000:63:00.0.lock" in lease_problems(host.gpus, folder)[0].cause
    with pytest.raises((RocprofError, OSError)):
        taken(host)
    assert precious.read_text() == "mine"


def test_a_lock_file_with_any_content_still_works(host):
    lock_path(host.gpus[0], Path(host.settings.lease_dir)).write_bytes(b"\xff" * 9000)

    with host.lease(job="next"):
        assert holder_of(host.gpus[0], Path(host.settings.lease_dir)).startswith("next (")
