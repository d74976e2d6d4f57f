"""The report of a very large night must open like that of a small one."""

import shutil
import subprocess
import sys
import time

from airflow_rocprof.core.rocpd.merge import merge
from tests.core.report.nights import write_large_night
from tests.support import SHARED, recorded, whole_command

pytest_plugins = ["tests.browser"]

PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def grow_database(target, scratch):
    recorded("rocpd")
    script = SHARED / "tools" / "grow_profiles.py"
    subprocess.run([sys.executable, script, scratch, "8", "90000"], check=True)
    merge([scratch], target)
    shutil.rmtree(scratch)
    return target


def seconds_to_open(page, report):
    def open_report():
        page.goto(report.as_uri())
        page.evaluate(PAINTED)

    def from_blank():
        page.goto("about:blank")
        return timed(open_report)

    return min(from_blank() for _ in range(5))


def test_10_000_shapes_and_a_1_gb_database(page, tmp_path):
    database = grow_database(tmp_path / "large.rpdb" / "merged.db", tmp_path / "profiles")
    try:
        gigabytes = database.stat().st_size / 1e9
        small = write_large_night(tmp_path / "small.rpdb", shapes=1_000, regressed=10, repeats=5)
        large = write_large_night(database.parent, 10_000, 5_000, repeats=5, databases=[database.name])
        writing = timed(lambda: whole_command("report", database.parent, "--out", tmp_path / "page.html"))
        summarising = timed(lambda: whole_command("summary", database))
    finally:
        database.unlink()
    opening = {report: seconds_to_open(page, report) for report in (small, large)}
    sorting = timed(
        lambda: page.evaluate(f"document.querySelector('#shapes th:last-child').click(), {PAINTED}")
    )

    print(
        f"\nreport, with a {gigabytes:.2f} GB database: {writing:.1f} s (summary alone: {summarising:.1f} s)"
    )
    for report, label in ((small, "1,000 shapes, 10 regressed"), (large, "10,000 shapes, 5,000 regressed")):
        print(f"{label}: {report.stat().st_size / 1e6:.2f} MB, opens in {opening[report]:.2f} s")
    print(f"sorting 10,000 shapes by kernel: {sorting:.2f} s")
    assert gigabytes >= 1
    assert page.locator("#kernels tbody tr").count() > 1
    assert large.stat().st_size <= 10 * small.stat().st_size
    assert opening[large] <= 3 * opening[small]
    assert sorting <= 2 * opening[small]
