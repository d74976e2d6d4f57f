"""When Tensile compiles, when it holds the GPU, and what the host's cache may serve."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.discover import client_cores, compiler_cores, usable_gpus
from airflow_rocprof.core.devices.lease import lease
from airflow_rocprof.core.devices.lease_file import expected_back, holder_of, lock_path, read_record
from airflow_rocprof.core.measure import device as holding
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.measure.turns import Turn
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.process.run import Observer
from tests.containers import HOSTS_FILES, bwrap
from tests.core.workloads.test_tensile import SGEMM, TWO_SIZES, config, group, speeds
from tests.gpu_host import FixedRounds, wait_for
from tests.standins import BIN

ONE_GROUP = [SGEMM, group(TWO_SIZES)]
TWO_GROUPS = [SGEMM, group(TWO_SIZES[:1]), group(TWO_SIZES[1:], kernels=3)]


def measure(node, shard, **request):
    """How many groups were compiled for it."""
    before = len(node.calls("compiler")) if (node.folder / "calls.jsonl").exists() else 0
    assert node.profile(shard, profiler="none", **request).error == ""
    return len(node.calls("compiler")) - before


def gated_tensile(node):
    """It compiles the second group only once the file that this returns is there."""
    gate = node.folder / "gate"
    wait = f'case "$1" in *_001.yaml) until [ -e {gate} ]; do sleep 0.05; done;; esac'
    node.configure(tensile_path=node.write("gated", f'#!/bin/sh\n{wait}\nexec {BIN}/Tensile "$@"\n', 0o755))
    return gate


def has_run(node, tool):
    return (node.folder / "calls.jsonl").exists() and node.calls(tool)


def test_compiles_while_all_gpus_are_taken_and_sees_none(node):
    shard, gpu = config(node, TWO_GROUPS), usable_gpus(node.settings)[0]
    with ThreadPoolExecutor() as pool, lease([gpu], node.settings, job="other", timeout=0):
        running = pool.submit(node.profile, shard, profiler="none", devices="0")
        wait_for(lambda: len(has_run(node, "compiler") or ()) == 2)
        assert not node.calls("tensile_client")

    assert running.result().status == "complete"
    assert {call["env"]["ROCR_VISIBLE_DEVICES"] for call in node.calls("Tensile")} == {""}


def test_lets_go_while_it_compiles_and_comes_back_to_the_same_card(node):
    gate, settings = gated_tensile(node), node.settings
    first, second, *_ = gpus = usable_gpus(settings)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(node.profile, config(node, TWO_GROUPS), profiler="none")
        try:
            wait_for(
                lambda: has_run(node, "tensile_client") and not holder_of(first, Path(settings.lease_dir))
            )
            with lease(gpus, settings, job="newcomer", timeout=0) as held:
                assert held.device == second
            with lease([first], settings, job="insistent", timeout=5):
                gate.touch()
                wait_for(lambda: len(node.calls("compiler")) == 2)
        finally:
            gate.touch()

    assert (running.result().status, speeds(node)) == ("complete", [2000, 3000])
    assert [call["env"]["ROCR_VISIBLE_DEVICES"] for call in node.calls("tensile_client")] == [
        first.selector
    ] * 2


def test_a_card_that_is_expected_back_is_still_free(node):
    gpu = usable_gpus(node.settings)[0]
    with expected_back(gpu, node.settings.lease_dir), lease([gpu], node.settings, job="a", timeout=0) as held:
        assert held.device == gpu


@pytest.mark.parametrize("fault", ["cancelled", "No device became free"])
def test_keeps_the_first_group_when_the_second_cannot_run(node, fault):
    gate, stop, gpu = gated_tensile(node), threading.Event(), usable_gpus(node.settings)[0]
    request = ProfileRequest(shard=config(node, TWO_GROUPS), profiler="none", lease_timeout=0.2)
    node.out = node.folder / "result"
    with ThreadPoolExecutor() as pool:
        observer = Observer(cancelled=stop.is_set)
        running = pool.submit(profile_shard, request, node.out, node.settings, observer=observer)
        wait_for(lambda: has_run(node, "tensile_client"))
        with lease([gpu], node.settings, job="other", timeout=60):
            stop.set() if fault == "cancelled" else gate.touch()
            result = running.result()

    assert (result.status, speeds(node)) == ("failed", [2000])
    assert fault in result.error


def test_only_a_failed_client_counts_against_the_card(node):
    lock = lock_path(usable_gpus(node.settings)[0], Path(node.settings.lease_dir))
    failures = []
    for habits in [{"tensile_client": "crash"}, {"unbuildable_type": "d"}, {"tensile_client": ""}]:
        node.behave(**habits)
        doubles = [[SGEMM | {"DataType": "d"}, group(TWO_SIZES)]] * ("unbuildable_type" in habits)
        node.profile(config(node, ONE_GROUP, *doubles), profiler="none", devices="0")
        failures.append(read_record(lock).failures_in_a_row)
    assert failures == [1, 1, 0]


def test_a_client_that_hangs_keeps_its_finished_rows(node):
    node.behave(tensile_client="hang")
    with ThreadPoolExecutor() as pool:
        stop, request = threading.Event(), ProfileRequest(shard=config(node, ONE_GROUP), profiler="none")
        node.configure(scratch_dir=node.folder / "scratch")
        node.out, observer = node.folder / "result", Observer(cancelled=stop.is_set)
        pool.submit(profile_shard, request, node.out, node.settings, observer=observer)
        try:
            tables = "scratch/*/work/result/out/unfinished/*.csv"
            wait_for(lambda: any(table.read_text().count("\n") == 2 for table in node.folder.glob(tables)))
        finally:
            stop.set()

    assert speeds(node) == [2000]
    assert sorted(file.suffix for file in node.out.glob("out/unfinished/*")) == [".csv", ".yaml"]


def test_a_compiler_that_hangs_meets_the_time_limit_without_a_lease(node):
    node.behave(compile_seconds=600)
    result = node.profile(config(node, ONE_GROUP), profiler="none", timeout=1.5)

    assert "its time limit of 1.5 s" in result.error
    assert result.lease_seconds == 0
    node.behave(compile_seconds=0)
    assert measure(node, config(node, ONE_GROUP)) == 1


def test_builds_that_take_turns_compile_first_and_then_keep_one_lease(node, monkeypatch):
    leases = []
    monkeypatch.setattr(holding, "lease", lambda *given, **named: leases.append(1) or lease(*given, **named))
    shard = config(node, [SGEMM, group(TWO_SIZES), group([{"Exact": [32, 8, 1, 8]}])])
    undecided = frozenset(list(read_benchmark(shard).shapes())[1:2])
    rounds = [[Turn(0, 1), Turn(1, 1)], [Turn(1, 2, undecided), Turn(0, 2, undecided)]]
    node.out = node.folder / "result"
    result = profile_shard(
        ProfileRequest(shard=shard, profiler="none"),
        node.out,
        node.settings,
        builds=[Build(name="a"), Build(name="b", env={"TENSILE_DB": "1"})],
        schedule=FixedRounds(*rounds),
    )

    tools = [json.loads(line)["tool"] for line in (node.folder / "calls.jsonl").read_text().splitlines()]
    assert (result.error, len(leases), tools.count("compiler")) == ("", 1, 2)
    assert tools[tools.index("tensile_client") :] == ["tensile_client"] * 6
    # The stand-in runs its first problem at 2000 GFLOP/s, so the other size was left out.
    assert [(row.build, row.shape.m) for row in node.measurements[6:]] == [("b", 16), ("a", 16)]
    assert speeds(node)[6:] == [2000, 2000]


@pytest.mark.parametrize(("tree", "for_other_sizes"), [("", 0), ("lite-2024", 1), ("lite-2026", 0)])
def test_later_shards_share_what_was_compiled_for_the_leased_target(node, tree, for_other_sizes):
    node.behave(tensile_tree=tree)
    assert measure(node, config(node, ONE_GROUP)) == 1
    starts = len(node.calls("Tensile"))
    assert measure(node, config(node, ONE_GROUP)) == 0
    assert len(node.calls("Tensile")) == starts
    assert measure(node, config(node, [SGEMM, group([{"Exact": [32, 8, 1, 8]}])])) == for_other_sizes

    assert [row.shape.m for row in node.measurements] == [32]
    assert "Loaded kernels for gfx90a" in (node.out / "output.log").read_text()
    if not tree:
        assert len(node.calls("assembler-probe")) == 1


def test_a_host_with_two_targets_compiles_for_the_gpu_that_it_gets(node, monkeypatch):
    first, second = usable_gpus(node.settings)[:2]
    monkeypatch.setattr(holding, "select_devices", lambda *_: [first, replace(second, gfx_target="gfx942")])
    assert measure(node, config(node, ONE_GROUP)) == 1
    with lease([first], node.settings, job="other", timeout=0):
        assert measure(node, config(node, ONE_GROUP)) == 1
    assert "Loaded kernels for gfx942" in (node.out / "output.log").read_text()


def test_never_uses_what_another_compiler_source_or_parameter_made(node):
    stub = "#!/usr/bin/env python3\nimport sys\nsys.path[:0] = {!r}\nfrom tree.Tensile import main\nmain()\n"
    program = node.write("bin/Tensile", stub.format([str(node.folder), str(BIN.parent)]), 0o755)
    node.configure(tensile_path=program)
    node.write("tree/Tensile.py", "from tools.tensile import main\n")
    node.write("rocm/bin/amdclang++", "#!/bin/sh\necho 19\n", 0o755)
    assert [measure(node, config(node, ONE_GROUP)) for _ in range(2)] == [1, 0]

    node.write("tree/KernelWriter.py", "")
    assert measure(node, config(node, ONE_GROUP)) == 1
    node.write("rocm/llvm/bin/clang++", "a newer one", 0o755)
    assert measure(node, config(node, ONE_GROUP)) == 1
    assert measure(node, config(node, ONE_GROUP, CodeObjectVersion="V5")) == 1
    assert len(node.calls("assembler-probe")) == 3


def test_an_older_tensilelite_asks_the_assembler_each_question_once(node):
    node.behave(tensile_tree="lite-2024")
    asked = node.folder / "asked"
    script = f'#!/bin/sh\n[ "$1" = --version ] && exit\ntee -a {asked} | grep -qv unknown\n'
    node.write("rocm/bin/amdclang++", script, 0o755)
    assert measure(node, config(node, TWO_GROUPS)) == 2
    assert measure(node, config(node, [SGEMM, group(TWO_SIZES, kernels=4)])) == 1

    assert asked.read_text() == "s_nopunknown"
    assert "Assembler: s_nop True, unknown False" in (node.out / "output.log").read_text()


def test_compiles_and_keeps_a_tensile_that_exists_only_in_a_container(node):
    node.write("image/Tensile", f'#!/bin/sh\nexec {BIN}/Tensile "$@"\n', 0o755)
    launcher = bwrap(*HOSTS_FILES, "--ro-bind", node.folder / "image", "/mnt")
    build = Build(launcher=launcher, tensile_path="/mnt/Tensile")
    assert [measure(node, config(node, ONE_GROUP), build=build) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("settings", [{"cache_gb": 0}, {"cache_dir": "/dev/null/cache"}])
def test_works_without_a_cache(node, settings):
    node.configure(**settings)
    assert [measure(node, config(node, ONE_GROUP)) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("count", [1, 2, 8, 12, 128])
def test_compilers_keep_off_every_clients_cores(node, monkeypatch, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(count)))
    compiling = set(compiler_cores(node.settings))
    clients = [set(client_cores(gpu, node.settings)) for gpu in usable_gpus(node.settings)]

    assert all([compiling, *clients])
    assert count == 1 or all(cores.isdisjoint(compiling) for cores in clients)
    assert count < 128 or len(set().union(*clients)) == 64
