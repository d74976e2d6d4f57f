"""One whole ``run``. Only ``make test-compat`` runs this file: tests/cli/test_run.py has the fuller tests."""

import json
from pathlib import Path

from tests.support import EXAMPLE, cli


def test_a_run_ends_in_a_complete_package_with_its_label(tmp_path):
    done = cli("run", EXAMPLE, "--devices", "cpu", "--out", tmp_path, "--label", "commit=4f2a9c1")

    package = Path(done.stdout.splitlines()[-1])
    cli("verify", package)
    manifest = json.loads((package / "manifest.json").read_text())
    assert (manifest["status"], manifest["labels"]) == ("complete", {"commit": "4f2a9c1"})
