"""The build under test is the one that runs, and the result says which it was."""

import shutil

import pytest

from airflow_rocprof import Build
from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.measure.turns import Turn
from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import read_measurements
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import SetupError
from airflow_rocprof.core.util.files import file_checksum
from tests.gpu_host import FixedRounds
from tests.standins import BIN
from tests.support import EXAMPLE, cli

LIST = "m,n,k\n8,8,8\n16,8,8\n"


def own_bench(node, folder):
    text = f'#!/bin/sh\necho "hipBLASLt git version: {folder}" \necho "ROCM_PATH=$ROCM_PATH"\n'
    return node.write(f"{folder}/bin/hipblaslt-bench", f'{text}exec {BIN}/hipblaslt-bench "$@"\n', 0o755)


def again(node, shard, **request):
    return profile_shard(
        ProfileRequest(shard=shard, **request), node.folder / "same", node.settings, reuse=True
    )


@pytest.mark.parametrize("way", ["setting", "rocm_path", "path"])
def test_a_builds_own_program_wins_over_path(node, way):
    program = own_bench(node, "pr")
    builds = {"rocm_path": Build(rocm_path=program.parents[1]), "path": Build(path=[program.parent])}
    if way == "setting":
        node.configure(rocm_path=program.parents[1])

    result = node.profile(node.write("list.csv", LIST), profiler="none", build=builds.get(way))

    (build,) = result.builds
    assert build.programs == {"hipblaslt-bench": str(program)}
    assert build.checksums == {str(program): file_checksum(program)}
    assert build.versions["hipBLASLt git"] == "pr"
    assert result.commands[0][0] == str(program)
    assert way == "path" or f"ROCM_PATH={program.parents[1]}\n" in (node.out / "output.log").read_text()
    assert {row.solution for row in node.measurements} == {"0"}


def test_a_mistyped_folder_does_not_fall_back_to_path(node):
    with pytest.raises(SetupError, match="The build pr names the folder /no/such/bin"):
        node.profile(node.write("list.csv", LIST), build=Build(name="pr", path=["/no/such/bin"]))


def test_a_result_is_reused_only_for_the_same_libraries_and_tuning_file(node):
    shard, library = node.write("list.csv", LIST), node.write("pr/lib/libhipblaslt.so.1", "one")
    kernels, tuning = node.write("pr/lib/hipblaslt/library/a.co", "one"), node.write("tuning.txt", "one")
    build = Build(rocm_path=own_bench(node, "pr").parents[1], env={"HIPBLASLT_TUNING_OVERRIDE_FILE": tuning})
    starts = [again(node, shard, profiler="none", build=build).started_at for _ in range(2)]
    for file in (library, kernels, tuning):
        file.write_text("two")
        starts.append((result := again(node, shard, profiler="none", build=build)).started_at)

    assert starts[0] == starts[1]
    assert len(set(starts)) == 4
    assert result.builds[0].checksums[str(tuning)] == file_checksum(tuning)


def test_a_result_is_not_reused_when_the_list_is_read_in_another_way(node):
    shard = node.write("list.csv", LIST)
    found = []
    for options in ({}, {"data_type": "f64"}, {"data_type": "f64", "rows": "linear"}):
        again(node, shard, profiler="none", **options)
        found += {(row.shape.data_type, row.shape.layout) for row in read_measurements(node.folder / "same")}

    assert found == [("s", "NN"), ("d", "NN"), ("d", "TN")]


def test_a_result_is_not_reused_with_another_tensile(node):
    tensile = node.write("other/Tensile/bin/Tensile", f'#!/bin/sh\nexec {BIN}/Tensile "$@"\n', 0o755)
    source = node.write("other/Tensile/Tensile.py", "one")
    starts = [again(node, EXAMPLE, profiler="none").started_at]
    node.configure(tensile_path=tensile)
    starts.append(again(node, EXAMPLE, profiler="none").started_at)
    source.write_text("two")
    starts.append(again(node, EXAMPLE, profiler="none").started_at)

    assert len(set(starts)) == 3


def test_out_is_filled_in_within_env_and_secrets_stay_out(node):
    env = {"HIPBLASLT_TUNING_FILE": "{out}/tuning.txt", "MY_TOKEN": "hunter2-a", "TILE": "hunter2-b"}
    command = [
        "sh",
        "-c",
        'echo kept > "$HIPBLASLT_TUNING_FILE"',
        "hunter2-a",
        "--api-key",
        "hunter2-c",
        "--max-tokens",
        "9",
    ]
    build = Build(env=env, launcher=["env", "DB_PASSWORD=hunter2-d"])

    result = node.profile(command=command, profiler="none", build=build)

    assert (node.out / "out/tuning.txt").read_text() == "kept\n"
    assert "hunter2" not in (node.out / "result.json").read_text()
    assert result.builds[0].env == {
        **dict.fromkeys(env, "(withheld)"),
        "HIPBLASLT_TUNING_FILE": "{out}/tuning.txt",
    }
    assert result.command[-2:] == ["--max-tokens", "9"]


def test_a_login_in_a_url_a_header_or_a_short_flag_stays_out(node):
    words = ["https://bob:hunter2-a@host/a@b", "-H", "Authorization: Bearer hunter2-b", "-token", "hunter2-c"]
    build = Build(env={"MIOPEN_MIRROR": "https://hunter2-d@host/kernels"})

    result = node.profile(command=["true", *words, "-k", "64"], profiler="none", build=build)

    assert "hunter2" not in (node.out / "result.json").read_text()
    assert " ".join(result.command[1:]) == (
        "https://(withheld)@host/a@b -H Authorization: (withheld) -token (withheld) -k 64"
    )


def test_builds_take_turns_under_one_lease(node):
    builds = [Build(name=name, path=[own_bench(node, name).parent]) for name in ("old", "new")]
    shard = node.write("list.csv", LIST)
    first, _ = read_benchmark(shard).shapes()
    second_round = [Turn(build, 2, frozenset([first]), profiled=False) for build in (1, 0)]

    result = profile_shard(
        ProfileRequest(shard=shard),
        node.folder / "ab",
        node.settings,
        builds=builds,
        schedule=FixedRounds([Turn(0, 1), Turn(1, 1)], second_round),
    )

    assert (result.status, result.measured_shapes) == ("complete", 2)
    assert [build.versions["hipBLASLt git"] for build in result.builds] == ["old", "new"]
    taken = [(row.round, row.build, row.shape.m) for row in read_measurements(node.folder / "ab")]
    assert list(dict.fromkeys(taken)) == [
        (1, "old", 8),
        (1, "old", 16),
        (1, "new", 8),
        (1, "new", 16),
        (2, "new", 8),
        (2, "old", 8),
    ]
    assert result.databases
    assert all(name.startswith("profile/round01") for name in result.databases)


def test_a_copy_of_a_build_has_its_digest(node):
    program = own_bench(node, "one")
    shutil.copytree(program.parent, node.folder / "copy")
    folders = (program.parent, node.folder / "copy", own_bench(node, "two").parent)
    shard = node.write("list.csv", LIST)

    one, copy, two = (
        node.profile(shard, profiler="none", build=Build(path=[each])).builds[0].digest for each in folders
    )

    assert one == copy != two


def test_labels_reach_the_manifest_the_report_and_the_causes(node):
    for night, (commit, ns) in enumerate([("4f2a9c1", 1000), ("9d01e77", 9000)]):
        build = node.write("pr.yaml", f"labels: {{commit: {commit}}}")
        times = node.write("t.csv", f"data_type,transpose_a,transpose_b,m,n,batch,k,ns\ns,0,0,8,8,1,8,{ns}\n")
        arguments = ["--build", build, "--label", "team=<b>", "--", "cp", times, "{out}/measurements.csv"]
        cli("profile", "--out", node.folder / f"r{night}", "-b", "none", *arguments)
        cli("package", node.folder / f"r{night}", "--out", package := node.folder / f"h/{night}.rpdb")

    assert read_document(Manifest, package / "manifest.json").labels == {"commit": "9d01e77", "team": "<b>"}
    assert "<b>9d01e77</b>" in (package / "report.html").read_text()
    assert "<b>&lt;b&gt;</b>" in (package / "report.html").read_text()
    assert (
        "commit 4f2a9c1 -> 9d01e77" in cli("compare", package, "--baseline", package.parent, status=1).stdout
    )


def test_two_programs_that_take_turns_share_a_method(node):
    profile_shard(
        ProfileRequest(shard=node.write("list.csv", LIST), profiler="none", workload_options={"iters": 2}),
        node.folder / "ab",
        node.settings,
        builds=[Build(name=name, workload=name) for name in ("rocblas-bench", "hipblaslt-bench")],
        schedule=FixedRounds([Turn(0, 1), Turn(1, 1)]),
    )

    methods = {(row.build, *row.method.split("+")[:2]) for row in read_measurements(node.folder / "ab")}
    assert methods == {
        ("rocblas-bench", "hipblaslt-bench/rocblas-bench", "2calls"),
        ("hipblaslt-bench", "hipblaslt-bench/rocblas-bench", "2calls"),
    }
