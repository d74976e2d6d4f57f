import logging
import sqlite3
from contextlib import closing

import pytest

from airflow_rocprof.core.profilers.rocprof_compute_analysis import Analysis, MongoTarget, analyze
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from tests.support import recorded

PASSWORD = "p@ss word"


@pytest.fixture
def source(node):
    node.write(
        "source/sysinfo.csv", recorded("rocprof-compute/vcopy_MI300X_A1_rocpd/sysinfo.csv").read_text()
    )
    return node.folder / "source"


def target(password=PASSWORD):
    return MongoTarget(host="mongo.invalid", port=1234, login="me", password=password, team="gemm")


@pytest.mark.parametrize("version", ["3.0.0", "3.3.0", "3.4.0"])
@pytest.mark.parametrize(("kind", "name"), [("txt", "analysis.txt"), ("csv", "analysis/1.1.csv")])
def test_writes_text_and_tables_with_every_release(node, source, version, kind, name):
    node.behave(compute=version)
    outputs = analyze(source, node.folder / "out", Analysis(kind, ["2"], [0]), node.settings)

    assert outputs == [str(node.folder / "out" / name.partition("/")[0])]
    assert "MI300X_A1" in (node.folder / "out" / name).read_text()
    assert [file.name for file in source.iterdir()] == ["sysinfo.csv"]


def test_writes_a_database_for_each_workload(node, source):
    node.write("second/sysinfo.csv", "")
    kept = node.write("out/notes.txt", "mine")
    outputs = analyze(node.folder, kept.parent, Analysis("db"), node.settings)

    assert outputs == [str(kept.with_name(f"analysis_00{number}.db")) for number in (0, 1)]
    with closing(sqlite3.connect(outputs[0])) as database:
        assert database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    assert kept.read_text() == "mine"


def test_says_what_a_release_cannot_do(node, source):
    node.behave(compute="3.2.2")
    with pytest.raises(SetupError, match="writes no analysis database"):
        analyze(source, node.folder / "out", Analysis("db"), node.settings)
    node.behave(compute="3.4.0")
    with pytest.raises(SetupError, match="has no database mode"):
        analyze(source, node.folder / "out", Analysis(), node.settings, target())


def test_fails_on_bad_input_and_on_no_output(node, source):
    with pytest.raises(InputError, match="holds no workload folder"):
        analyze(node.folder / "sysroot", node.folder / "out", Analysis(), node.settings)
    with pytest.raises(InputError, match="unrecognized arguments: --nope"):
        analyze(source, node.folder / "out", Analysis(extra_args="--nope"), node.settings)
    node.behave(rocprof_compute="no-output")
    with pytest.raises(RocprofError, match="left no analysis"):
        analyze(source, node.folder / "out", Analysis(), node.settings)


def test_imports_without_showing_the_password(node, source, caplog):
    node.behave(mongo_word=PASSWORD)
    caplog.set_level(logging.INFO)
    analyze(source, node.folder / "out", Analysis(), node.settings, target())
    with pytest.raises(RocprofError, match=r"Unable to connect to mongodb://me:\(withheld\)@"):
        analyze(source, node.folder / "out", Analysis(), node.settings, target("wrong one"))

    assert "Imported into mongodb://me:(withheld)@mongo.invalid:1234" in caplog.text
    assert not any("p%40ss" in word for call in node.calls("rocprof-compute") for word in call["argv"])
