"""What a command gets of the worker's environment, and what of it is published."""

import json
import sqlite3
import sys
from contextlib import closing

from tests.profiles import change, make_profile
from tests.support import cli

# Like a server, it prints its arguments and variables, and stores them.
TALKATIVE = """
import os, sys
text = repr([sys.argv[2:], dict(os.environ)])
print(text)
open(sys.argv[1] + "/settings.txt", "w").write(text)
"""


def files_with(secret, folder):
    return [file for file in folder.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


def test_no_file_of_a_package_holds_a_secret(node, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hunter2-a")
    monkeypatch.setenv("HF_ENDPOINT", "https://ci:hunter2-b@mirror")
    label = ["--label", "repo=https://ci:hunter2-c@host/x.git"]
    command = [sys.executable, "-IS", "-c", TALKATIVE, "{out}", "--hf-token", "hunter2-d"]
    out = node.folder / "published"

    said = cli("profile", "--verbose", "--out", out / "result", *label, "--", *command)
    cli("package", out / "result", "--out", out / "h/a.rpdb", "--label", "b=https://ci:hunter2-e@host")
    cli("history", out / "h", "--out", out / "history.html")

    assert files_with("hunter2", out) == []
    assert "hunter2" not in said.stdout + said.stderr
    assert "'VLLM_API_KEY': '*********'" in (out / "result/out/settings.txt").read_text()
    assert files_with("https://(withheld)@host/x.git", out / "h")


def test_a_bench_programs_complaint_is_kept_without_its_secret(node):
    program = node.write("bin/hipblaslt-bench", '#!/bin/sh\necho "error: $VLLM_API_KEY has expired"', 0o755)
    env = {"PATH": f"{program.parent}:/usr/bin:/bin", "VLLM_API_KEY": "hunter2"}

    result = node.profile(node.write("list.csv", "m,n,k\n8,8,8\n"), profiler="none", env=env)

    assert result.missing[0].reason.endswith("error: (withheld) has expired.")
    assert files_with("hunter2", node.out) == []


def test_a_secret_goes_from_every_table_of_a_commands_own_database(node):
    profile = make_profile(node.folder / "own.db")
    change(profile, "INSERT INTO rocpd_string{uuid} (id, guid, string) VALUES (9999, 'g', 'load hunter2')")

    node.profile(command=["sh", "-c", f"cp {profile} $0", "{out}", "--token", "hunter2"], profiler="none")

    assert files_with("hunter2", node.out) == []
    assert files_with("load (withheld)", node.out) == [node.out / "out/own.db"]


def test_merging_withholds_the_logins_in_a_recorded_command(tmp_path):
    profile = make_profile(tmp_path / "a.db", environment={"HF_ENDPOINT": "https://ci:hunter2@mirror"})
    change(profile, "UPDATE rocpd_info_process{uuid} SET command = 'serve --hf-token hunter2-b --tp 8'")

    cli("merge", profile, "--out", merged := tmp_path / "out/merged.db")
    cli("merge", profile, merged, "--out", tmp_path / "out/again.db")

    assert files_with("hunter2", merged.parent) == []
    with closing(sqlite3.connect(tmp_path / "out/again.db")) as database:
        commands = database.execute("SELECT command FROM rocpd_info_process").fetchall()
    assert commands == [("serve --hf-token (withheld) --tp 8",)]


def test_the_gpu_softwares_variables_pass_and_the_others_are_named(node, monkeypatch):
    passed = {"SGLANG_USE_AITER": "1", "HF_HOME": "/models", "VLLM_MAX_NUM_BATCHED_TOKENS": "8192"}
    for name, value in (passed | dict.fromkeys(["MY_TILE", "HF_TOKEN", "AIRFLOW_CONN_DB"], "x")).items():
        monkeypatch.setenv(name, value)

    said = cli("profile", "--out", out := node.folder / "result", "--", "env")

    received = dict(line.partition("=")[::2] for line in (out / "output.log").read_text().splitlines())
    (build,) = json.loads((out / "result.json").read_text())["builds"]
    assert passed.items() <= received.items()
    assert not {"MY_TILE", "HF_TOKEN", "AIRFLOW_CONN_DB"} & received.keys()
    assert (passed | {"VLLM_MAX_NUM_BATCHED_TOKENS": "(withheld)"}).items() <= build["inherited"].items()
    assert {"MY_TILE", "HF_TOKEN"} <= set(said.stderr.replace(".", " ").split())
    assert "AIRFLOW_CONN_DB" not in said.stderr
