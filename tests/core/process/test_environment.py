import os
import sys
from pathlib import Path

import pytest

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.environment import is_allowed, tool_environment

SECRETS = [
    "AWS_SECRET_ACCESS_KEY",
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN",
    "AIRFLOW_CONN_STORE",
    "AIRFLOW_VAR_ANYTHING",
    "HIP_API_KEY",
    "HSA_TOKEN",
    "ROCPROF_DB_PASSWORD",
    "TENSILE_DATABASE_URL",
    "SLURM_JWT",
    "https_proxy",
]


@pytest.mark.parametrize("name", [*SECRETS, "PYTHONPATH", "VIRTUAL_ENV"])
def test_only_its_full_name_lets_a_secret_or_our_interpreter_through(name):
    assert not is_allowed(name)
    assert not is_allowed(name, ["*"])
    assert is_allowed(name, [name])


def test_rocm_tuning_passes_and_other_variables_need_a_pattern():
    assert all(map(is_allowed, ["HSA_XNACK", "HIPBLASLT_TUNING_FILE", "LD_LIBRARY_PATH", "SLURM_PROCID"]))
    assert not is_allowed("MY_TILE")
    assert is_allowed("MY_TILE", ["MY_*"])


def test_a_tool_gets_neither_our_interpreter_nor_a_mask_nor_another_output_folder(monkeypatch, tmp_path):
    ours = Path(sys.executable).parent
    (tmp_path / "link").symlink_to(ours)
    monkeypatch.setenv("PATH", f"{ours}:/opt/x:{tmp_path}/link:{ours}/:/usr/bin")
    for name in ("PYTHONPATH", "VIRTUAL_ENV", "HIP_VISIBLE_DEVICES", "ROCPROF_OUTPUT_FORMAT", "HSA_XNACK"):
        monkeypatch.setenv(name, "1")

    environment = tool_environment(Settings(), {"MINE": "2"})

    assert environment["PATH"] == os.pathsep.join(["/opt/x", "/usr/bin", "/opt/rocm/bin"])
    assert not {"PYTHONPATH", "VIRTUAL_ENV", "HIP_VISIBLE_DEVICES", "ROCPROF_OUTPUT_FORMAT"} & set(
        environment
    )
    assert (environment["HSA_XNACK"], environment["MINE"]) == ("1", "2")
