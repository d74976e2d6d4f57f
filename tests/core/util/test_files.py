import os
import signal
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util import files
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder, staged


def write_folder(target, text, **options):
    with staged(target, **options) as draft:
        draft.mkdir()
        (draft / "content").write_text(text)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def run_until_killed(body):
    head = "import os, sys\nfrom pathlib import Path\nfrom airflow_rocprof.core.util import files\n"
    assert subprocess.run([sys.executable, "-c", head + textwrap.dedent(body)]).returncode == -signal.SIGKILL


def test_a_failed_block_leaves_the_old_output_and_nothing_else(tmp_path):
    write_folder(tmp_path / "out", "old")

    def fail_half_way():
        with staged(tmp_path / "out") as draft:
            draft.mkdir()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_half_way()
    assert names(tmp_path) == ["out"]
    assert (tmp_path / "out/content").read_text() == "old"


def test_a_reader_never_finds_a_replaced_folder_missing(tmp_path):
    write_folder(tmp_path / "out", "first")
    (tmp_path / "probe").mkdir()
    (tmp_path / "other").mkdir()
    if not files._exchange(tmp_path / "probe", tmp_path / "other"):
        pytest.skip("this file system cannot exchange two folders")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(lambda: [write_folder(tmp_path / "out", str(turn)) for turn in range(5)])
        while not writer.done():
            assert (tmp_path / "out").is_dir()
    assert (tmp_path / "out/content").read_text() == "4"


def test_two_renames_replace_a_folder_where_there_is_no_exchange(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_exchange", lambda first, second: False)
    write_folder(tmp_path / "out", "old")
    write_folder(tmp_path / "out", "new")

    assert names(tmp_path) == ["out"]
    assert (tmp_path / "out/content").read_text() == "new"


def test_a_kill_between_the_two_renames_is_undone_by_the_next_run(tmp_path):
    write_folder(tmp_path / "out", "old")
    run_until_killed(f"""
        files._exchange = lambda first, second: False
        sys.addaudithook(lambda event, args: event == "os.rename" and str(args[0]).endswith("new")
                         and os.kill(os.getpid(), 9))
        with files.staged(Path({str(tmp_path / "out")!r})) as draft:
            draft.mkdir()
    """)
    assert not (tmp_path / "out").exists()

    write_folder(tmp_path / "other", "")

    assert names(tmp_path) == ["other", "out"]
    assert (tmp_path / "out/content").read_text() == "old"


def test_a_killed_runs_folders_are_cleared_and_a_live_runs_are_not(tmp_path):
    settings = Settings(scratch_dir=str(tmp_path))
    (tmp_path / "rocprof-notes").mkdir()
    with staged(tmp_path / "live") as draft, scratch_folder(settings.scratch_root) as scratch:
        draft.write_text("half")
        live = names(tmp_path)
        run_until_killed(f"""
            root = Path({str(tmp_path)!r})
            with files.staged(root / "dead"), files.scratch_folder(root) as scratch:
                (scratch / "build").mkdir()
                (scratch / "build/kernel.o").touch()
                (scratch / "build").chmod(0o500)
                os.kill(os.getpid(), 9)
        """)
        assert len(names(tmp_path)) == len(live) + 2

        with scratch_folder(settings.scratch_root):
            write_folder(tmp_path / "next", "")

        assert names(tmp_path) == sorted([*live, "next"])
        assert scratch.is_dir()
    assert names(tmp_path) == ["live", "next", "rocprof-notes"]


def test_another_hosts_folder_is_cleared_only_when_it_is_old(tmp_path):
    young, old = tmp_path / ".rocprof-00000000-00000001", tmp_path / ".rocprof-00000000-00000002"
    young.mkdir()
    old.mkdir()
    os.utime(old, (0, 0))

    write_folder(tmp_path / "out", "")

    assert names(tmp_path) == [young.name, "out"]


def test_writers_side_by_side_do_not_clear_each_other(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: write_folder(tmp_path / f"{number:02}", str(number)), range(64)))

    assert [(tmp_path / name / "content").read_text() for name in names(tmp_path)] == [*map(str, range(64))]


def test_outputs_get_the_permissions_of_new_files(tmp_path):
    previous = os.umask(0o027)
    try:
        with staged(tmp_path / "out") as draft:
            draft.mkdir(0o700)
            (draft / "data").touch(0o400)
            (draft / "script").touch(0o700)
    finally:
        os.umask(previous)

    modes = [stat.S_IMODE((tmp_path / "out" / name).stat().st_mode) for name in (".", "data", "script")]
    assert modes == [0o750, 0o640, 0o750]


def test_a_file_does_not_replace_a_folder_or_a_pipe(tmp_path):
    write_folder(tmp_path / "folder", "kept")
    os.mkfifo(tmp_path / "pipe")

    for name in ("folder", "pipe"):
        with pytest.raises(InputError, match=name), staged(tmp_path / name) as draft:
            draft.touch()
    assert (tmp_path / "folder/content").read_text() == "kept"
    assert (tmp_path / "pipe").is_fifo()


def test_without_replace_a_folder_that_appeared_meanwhile_stays(tmp_path):
    def lose_the_race():
        with staged(tmp_path / "out", replace=False) as draft:
            draft.mkdir()
            write_folder(tmp_path / "out", "theirs")

    with pytest.raises(OSError, match="not empty"):
        lose_the_race()
    assert (tmp_path / "out/content").read_text() == "theirs"
