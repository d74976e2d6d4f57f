"""Helpers that tests import. Fixtures are in conftest.py."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
STANDINS = ROOT / "tests" / "standins"
EXAMPLE = ROOT / "dags" / "benchmarks" / "example.yaml"
COMMAND = str(Path(sys.executable).with_name("airflow-rocprof"))


def recorded(relative=""):
    """A path under ../shared/data. Without that folder the test skips, except in CI, where it fails."""
    if not (SHARED / "data").is_dir():
        reason = "the recorded data is not beside this checkout, in ../shared/data"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED / "data" / relative


def cli(*arguments, status=0, env=None, **options):
    """Run the real command and check its exit status. No failure may show a traceback."""
    done = subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def make_sysroot(folder, topology="mi210-xgmi-pcie"):
    """A --sysroot with a recorded KFD topology, and plain files in place of its device nodes."""
    (folder / "dev/dri").mkdir(parents=True)
    (folder / "dev/kfd").touch()
    for source in recorded(f"kfd/{topology}/nodes").glob("*/properties"):
        node = folder / "sys/class/kfd/kfd/topology/nodes" / source.parent.name
        node.mkdir(parents=True)
        (node / "properties").write_text(text := source.read_text())
        properties = dict(line.split() for line in text.splitlines())
        if int(properties.get("simd_count", 0)):
            (folder / f"dev/dri/renderD{properties['drm_render_minor']}").touch()
    return folder
