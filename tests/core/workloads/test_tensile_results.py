import csv

import pytest

from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.tensile.results import fastest, read_rows
from tests.support import recorded

HEADER = "GFlops, SizeI, SizeJ, SizeK, TotalFlops, a, b, c\n"


def test_agrees_with_every_recorded_file():
    tables = sorted(recorded("tensile-results").rglob("*.csv"))
    assert len(tables) == 4
    for table in tables:
        lines = csv.DictReader(table.read_text().splitlines(), skipinitialspace=True)
        for row, line in zip(read_rows(table), lines, strict=True):
            kernel, (ns,) = fastest([row])
            best = max(float(cell or 0) for name, cell in line.items() if name.startswith("Cijk"))
            assert float(line[kernel]) == best
            assert ns == pytest.approx(int(line["TotalFlops"]) / best)
            if "WinnerTimeUS" in line:
                assert ns == pytest.approx(1e3 * float(line["WinnerTimeUS"]), rel=1e-4)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("-1, 0, 4\n", ("c", [25])),
        ("inf, -nan, 2", ("c", [50])),
        (", 5\r\n\r\n", ("b", [20])),
        ("0, , -1\n", None),
    ],
)
def test_takes_only_real_speeds(tmp_path, cells, expected):
    (table := tmp_path / "results.csv").write_text(f"{HEADER}0, 1, 2, 3, 100, {cells}")
    assert fastest(list(read_rows(table))) == expected


def test_drops_a_row_that_a_crash_cut_short(tmp_path):
    (table := tmp_path / "results.csv").write_text(f"{HEADER}0, 1, 2, 3, 100, 1, 2, 3\n1, 4, 5, 6, 10")
    assert [row.sizes for row in read_rows(table)] == [(1, 2, 3)]


def test_names_a_line_that_is_no_result(tmp_path):
    (table := tmp_path / "results.csv").write_text(f"{HEADER}Memory access fault\n")
    with pytest.raises(RocprofError, match=r"results\.csv, line 2"):
        list(read_rows(table))
