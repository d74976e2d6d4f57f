import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_rocprof.core.util.cache import FolderCache


def fill(cache, letter, folder, size=1000, before=lambda: None, pause=lambda: time.sleep(0.01)):
    """Whether it came from the cache."""

    def make():
        before()
        folder.mkdir()
        (folder / "kernels").write_bytes(letter.encode() + os.urandom(size))

    restored = cache.fill(letter * 64, folder, make, pause)
    assert (folder / "kernels").read_bytes()[:1] == letter.encode()
    return restored


def test_what_was_used_longest_ago_goes_first_and_other_files_stay(tmp_path):
    cache = FolderCache(tmp_path, 2500)
    (tmp_path / "holiday.zip").write_bytes(bytes(9000))
    for number, letter in enumerate("abac"):
        fill(cache, letter, tmp_path / str(number))
        time.sleep(0.02)  # File times are coarse.
    fill(cache, "d", tmp_path / "too large", size=5000)

    assert sorted(file.name[0] for file in tmp_path.glob("*.zip")) == ["a", "c", "h"]


@pytest.mark.parametrize("spoil", [lambda data: data[:500], lambda data: data[:500] + bytes(9) + data[509:]])
def test_a_damaged_entry_is_made_again(tmp_path, spoil):
    cache = FolderCache(tmp_path / "cache", 10**6)
    fill(cache, "a", tmp_path / "first")
    (entry,) = cache.root.glob("*.zip")
    entry.write_bytes(spoil(entry.read_bytes()))

    assert [fill(cache, "a", tmp_path / name) for name in ("second", "third")] == [False, True]


def test_of_two_at_once_one_makes_it(tmp_path):
    cache, waiting = FolderCache(tmp_path / "cache", 10**6), threading.Event()
    with ThreadPoolExecutor() as pool:
        how = {"before": lambda: waiting.wait(10), "pause": waiting.set}
        both = [pool.submit(fill, cache, "a", tmp_path / name, **how) for name in "xy"]
    assert sorted(each.result() for each in both) == [False, True]
