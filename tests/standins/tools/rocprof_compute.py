"""rocprof-compute and Omniperf, from 2.0 on."""

import getpass
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote_plus

from tools import host
from tools.flags import build_parser, option, recorded_options
from tools.recording import write_database

_RECORDED = host.DATA / "rocprof-compute" / "vcopy_MI300X_A1_rocpd"
_PASSES = ("pmc_perf_0", "pmc_perf_1")
_HARDWARE = "SQ|SQC|TA|TD|TCP|TCC|SPI|CPC|CPF"
_REPORT = r"\d+(\.\d+){0,2}"
VERSION = host.as_numbers(host.setting("COMPUTE", "3.3.1"))


def _options(mode):
    recorded = "6.3" if VERSION < (3, 2) else "7.0" if VERSION < (3, 3) else "2025-08"
    options = recorded_options("rocprof-compute", recorded, mode)
    if mode == "analyze" and VERSION > (3, 3, 0):  # 3.3.0 stands for the build of August 2025.
        del options["--output"], options["--save-dfs"]
        options["--output-format"] = option("--output-format", choices=["stdout", "txt", "csv", "db"])
        options["--output-name"] = option("--output-name")
    if mode == "profile":
        if VERSION >= (3, 5):
            options["--output-directory"] = option("--output-directory")
        if VERSION >= (3, 7):
            del options["--path"], options["--subpath"]
        if VERSION >= (3, 8):
            options["--overwrite"] = option("--overwrite", nargs=0)
        if VERSION >= (3, 9):
            del options["--format-rocprof-output"]
    return options


def _require(condition, complaint):
    if not condition:
        sys.exit(f"ERROR {complaint}")


def _empty_target(given):
    target = given.get("output_directory") or given.get("path") or f"workloads/{given['name']}/MI300X_A1"
    _require(".." not in target, "Access denied. Cannot access parent directories in path.")
    if VERSION >= (3, 8) and any(Path(target).glob("*")):
        _require(given["overwrite"], "The target is not empty.")
    shutil.rmtree(target, ignore_errors=True)
    Path(target).mkdir(parents=True)
    return Path(target)


def _replay(command, log):
    """The real tool loses what it has not read when the app ends, so only the first line is sure."""
    if VERSION >= (3, 3):
        with log.open("a") as file:
            print(f"rocprof sdk env vars: {dict(os.environ)}", file=file)
    app = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    for line in app.stdout.splitlines()[:1]:
        print(f"   INFO    |-> [rocprofv3] {line}", flush=True)
    _require(app.returncode == 0, "Profiling execution failed.")


def _profile(given):
    name = r"\w{1,35}" if VERSION < (3, 2) else "[^/]+"
    _require(re.fullmatch(name, given["name"] or ""), "Bad workload name.")
    asked = given.get("filter_blocks") or given.get("ipblocks") or ()
    blocks = (
        [_HARDWARE] * (VERSION < (3, 3))
        + [_REPORT] * (VERSION >= (3, 2))
        + ["[a-z]\\w+"] * (VERSION >= (3, 4))
    )
    _require(all(re.fullmatch("|".join(blocks), block) for block in asked), "Bad block.")
    command = given["remaining"][1:]
    _require(Path(command[0]).is_file() or (VERSION >= (3, 2) and shutil.which(command[0])), "No such app.")
    if VERSION < (3, 5):
        command = shlex.split(" ".join(command))
    target = _empty_target(given)
    rocpd = given.get("format_rocprof_output") == "rocpd" or VERSION >= (3, 5)
    for file in ("sysinfo.csv", "profiling_config.yaml", "log.txt"):
        shutil.copyfile(_RECORDED / file, target / file)
    recorded = host.gpu_is_visible() and "no-output" not in host.habits("ROCPROF_COMPUTE")
    for counters in _PASSES:
        _replay(command, target / "log.txt")
        if recorded and rocpd and given.get("retain_rocpd_output"):
            write_database(target / f"{counters}.db", command)
    if recorded and VERSION < (3, 6):
        shutil.copyfile(_RECORDED / "pmc_perf.csv", target / "pmc_perf.csv")


def _analyze(given):
    (workload,) = (Path(path) for paths in given["path"] for path in paths)
    _require((workload / "sysinfo.csv").is_file(), "Invalid directory.")
    (workload / "pmc_kernel_top.csv").write_text("Kernel_Name\n")
    if "no-output" in host.habits("ROCPROF_COMPUTE"):
        return
    kind, name = given.get("output_format"), given.get("output_name")
    if text := f"{name}.txt" if kind == "txt" else given.get("output_file"):
        shutil.copyfile(workload / "sysinfo.csv", text)
    if tables := name if kind == "csv" else given.get("df_file_dir"):
        Path(tables).mkdir()
        shutil.copyfile(workload / "sysinfo.csv", Path(tables, "1.1.csv"))
    if kind == "db":
        shutil.copyfile(host.DATA / "not-rocpd" / "rocprof-compute_analysis.db", f"{name}.db")


def _database(given):
    _require(given["upload"] and 0 < len(given["team"] or "") <= 13, "An import needs a team.")
    _require(Path(given["workload"], "sysinfo.csv").is_file(), "--workload is invalid.")
    password = given["password"] or getpass.getpass()
    uri = f"mongodb://{given['username']}:{password}@{given['host']}:{given['port'] or 27018}"
    _require(uri.count("@") == 1, "Username and password must be escaped according to RFC 3986")
    _require(unquote_plus(password) == host.setting("MONGO_WORD"), f"Unable to connect to {uri}")
    print(f"Imported into {uri}")


def main():
    program = Path(sys.argv[0]).name
    host.log_call(program)
    if sys.argv[1:] == ["--version"]:
        project = "Omniperf" if program == "omniperf" else "rocprofiler-compute"
        version = ".".join(map(str, VERSION))
        print(
            "-" * 40,
            f"{project} version: {version} (release)",
            "Git revision:     0000000",
            "-" * 40,
            sep="\n",
        )
        return
    modes = {"profile": _profile, "analyze": _analyze} | ({"database": _database} if VERSION < (3, 4) else {})
    mode, *words = sys.argv[1:]
    _require(mode in modes, f"invalid choice: {mode!r}")
    modes[mode](vars(build_parser(program, _options(mode)).parse_args(words)))
