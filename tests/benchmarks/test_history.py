"""The page of a year of 1,000 shapes must open like that of a month."""

from tests.benchmarks.test_report import PAINTED, seconds_to_open, timed
from tests.histories import write_history
from tests.support import whole_command

pytest_plugins = ["tests.browser"]


def test_a_year_of_1000_shapes(page, tmp_path):
    slow = {place: range(start := 20 + place % 30 * 11, start + 6) for place in range(300)}
    write_history(folder := tmp_path / "gemms", nights=365, shapes=1000, slow=slow)
    month, year, database = (tmp_path / name for name in ("month.html", "year.html", "year.db"))

    whole_command("history", folder, "--last", 30, "--out", month)
    writing = timed(lambda: whole_command("history", folder, "--out", year, "--out", database))
    opening = {file: seconds_to_open(page, file) for file in (month, year)}
    choosing = timed(
        lambda: page.evaluate(f"document.querySelector('#subject-rows').rows[9].click(), {PAINTED}")
    )

    print(
        f"\nhistory of a year: page and database in {writing:.1f} s, {database.stat().st_size / 1e6:.0f} MB"
    )
    for file, seconds in opening.items():
        print(f"{file.name}: {file.stat().st_size / 1e6:.2f} MB, opens in {seconds:.2f} s")
    print(f"choosing a shape: {choosing:.2f} s")
    assert "365 nights of 1,000 shapes" in page.locator("#extent").inner_text()
    assert opening[year] <= 3 * opening[month]
    assert choosing <= opening[month]
