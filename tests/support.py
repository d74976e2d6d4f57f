"""Helpers that tests import. Fixtures are in conftest.py."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from airflow_rocprof.cli import COMMANDS, main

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


def cli(*arguments, status=0, cwd=None, env=None, **options):
    """Run the command in a process of its own, and check its exit status. No failure may show a traceback.

    The process is forked with its imports done. With ``env`` or options of ``subprocess``, it starts afresh.
    To time a command, use ``whole_command``.
    """
    argv = [COMMAND, *map(str, arguments)]
    if env or options:
        env = os.environ | (env or {})
        done = subprocess.run(argv, capture_output=True, text=True, cwd=cwd, env=env, **options)
    else:
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as errors:
            ending = forked(_main, argv[1:], cwd or Path.cwd(), out.name, errors.name)
            done = subprocess.CompletedProcess(argv, ending, out.read(), errors.read())
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def whole_command(*arguments):
    """Run the command as our own child, from its first import."""
    subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, check=True)


def _main(arguments, cwd, *streams):
    os.chdir(cwd)
    for number, file in enumerate(streams, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), number)
    sys.exit(main(arguments))


def forked(function, *arguments):
    """Call a function in a process that has our imports and this environment. Returns its exit status."""
    context = multiprocessing.get_context("forkserver")
    commands = {f"airflow_rocprof.cli.{module}" for module, _ in COMMANDS.values()}
    context.set_forkserver_preload([__name__, "airflow_rocprof.core.report.plots", "rich.console", *commands])
    process = context.Process(target=_call, args=(dict(os.environ), function, arguments))
    process.start()
    try:
        process.join()
    finally:
        process.kill()
    return process.exitcode


def _call(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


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
