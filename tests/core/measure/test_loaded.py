"""A result names the libraries that were really loaded, and no build falls back to the installed ones."""

import shutil
import sys

import pytest

from airflow_rocprof import Build
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.util.errors import SetupError
from airflow_rocprof.core.util.files import file_checksum
from tests.containers import HOSTS_FILES, bwrap
from tests.gpu_host import HEADER
from tests.libraries import library, program

# Like PyTorch, it loads its library while it runs. It stays for longer than the watcher ever pauses.
LATE = f"""
import ctypes, sys, time
ctypes.CDLL(sys.argv[1])
open(sys.argv[2] + "/measurements.csv", "w").write("{HEADER}\\ns,0,0,8,8,1,8,1000\\n")
time.sleep(1.5)
"""


@pytest.fixture
def installed(node):
    return library(node.folder / "installed/lib")


def late(file):
    return [sys.executable, "-IS", "-c", LATE, file, "{out}"]


def run(node, command, build=None, **request):
    request = ProfileRequest(command=command, profiler="none", build=build, **request)
    node.out = node.folder / "result"
    return profile_shard(request, node.out, node.settings, reuse=True)


def printed(node):
    return (node.out / "output.log").read_text().strip()


def test_a_library_that_the_rpath_finds_is_recorded_and_its_replacement_is_noticed(node, installed):
    app = program(node.folder / "app", installed, rpath_wins=True)
    first, same = run(node, [app]), run(node, [app])
    newer = library(installed.parent, 2)
    second = run(node, [app])
    node.write("installed/lib/hipblaslt/library/kernels.co", "others")
    third = run(node, [app])

    assert first.started_at == same.started_at
    assert len({each.builds[0].digest for each in (first, second, third)}) == 3
    assert second.builds[0].libraries == {
        str(newer): "libhipblaslt",
        f"{newer.parent}/hipblaslt/library": "kernels of libhipblaslt",
    }
    assert second.builds[0].files["libhipblaslt"] == file_checksum(newer)
    assert printed(node) == "2"


def test_a_library_that_is_loaded_late_is_recorded_and_decides_reuse(node, installed):
    first, same = run(node, late(installed)), run(node, late(installed))
    library(node.folder / "other", 2).replace(installed)
    second = run(node, late(installed))

    assert first.started_at == same.started_at != second.started_at
    assert first.builds[0].digest != second.builds[0].digest
    assert second.builds[0].checksums[str(installed)] == file_checksum(installed)


@pytest.mark.parametrize("is_late", [False, True])
def test_in_a_container_the_library_is_the_containers(node, installed, is_late):
    inside = library(node.folder / "image", 2)
    link = installed.with_name("libhipblaslt.so.1")
    command = late(link) if is_late else [program(node.folder / "app", installed, rpath_wins=True)]

    result = run(node, command, Build(launcher=bwrap(*HOSTS_FILES, "--ro-bind", inside.parent, link.parent)))

    assert result.builds[0].checksums[str(link.with_name(inside.name))] == file_checksum(inside)
    assert str(installed) not in result.builds[0].libraries


@pytest.mark.parametrize("way", ["LD_LIBRARY_PATH", "LD_PRELOAD", "bare name", "rocm_path"])
def test_a_build_may_add_only_a_library(node, installed, way):
    node.configure(rocm_path=installed.parents[1])
    app, own = program(node.folder / "app", installed, rpath_wins=False), library(node.folder / "pr/lib", 2)
    builds = {
        "LD_LIBRARY_PATH": Build(env={way: own.parent}),
        "LD_PRELOAD": Build(env={way: own}),
        "bare name": Build(env={"LD_PRELOAD": own.name, "LD_LIBRARY_PATH": own.parent}),
        "rocm_path": Build(rocm_path=own.parents[1]),
    }

    result = run(node, [app], builds[way])

    assert (result.status, printed(node)) == ("complete", "2")
    assert str(own) in result.builds[0].libraries


def test_the_digest_goes_by_what_was_loaded(node, installed):
    app = program(node.folder / "app", installed, rpath_wins=False)
    shutil.copytree(installed.parent, copy := node.folder / "copy", symlinks=True)
    library(copy, 5, "librocblas")
    folders = (copy, library(node.folder / "pr", 2).parent)

    plain, copied, other = (
        run(node, [app], build).builds[0].digest
        for build in (None, *(Build(env={"LD_LIBRARY_PATH": folder}) for folder in folders))
    )

    assert plain == copied != other


def test_each_way_of_falling_back_is_refused_before_the_run(node, installed):
    app, own = program(node.folder / "app", installed, rpath_wins=True), library(node.folder / "pr/lib", 2)
    (empty := node.folder / "empty/bin").mkdir(parents=True)
    node.write("other/bin/tool", "", 0o755)
    causes = [
        (
            Build(env={"LD_LIBRARY_PATH": own.parent}),
            f"has libhipblaslt in .* but the program loads {installed}",
        ),
        (Build(rocm_path=own.parents[1]), "but the program loads"),
        (Build(env={"LD_LIBRARY_PATH": "pr/lib"}), "the relative path pr/lib"),
        (Build(env={"LD_LIBRARY_PATH": f"{installed.parent}:/no/lib"}), "/no/lib in LD_LIBRARY_PATH"),
        (Build(env={"LD_LIBRARY_PATH": own.parents[1]}), "no shared library"),
        (Build(env={"LD_LIBRARY_PATH": f"{own.parents[1]}:{installed.parent}"}), "no shared library"),
        (
            Build(env={"LD_PRELOAD": "libhipblaslt.so.9"}),
            "the loader does not find",
        ),
        (Build(env={"LD_PRELOAD": "/no/lib.so"}), "/no/lib.so in LD_PRELOAD"),
        (Build(env={"HIPBLASLT_TUNING_OVERRIDE_FILE": "/no/tuning.txt"}), "/no/tuning.txt in HIPBLASLT"),
        (Build(env={"PATH": "/no/bin:/usr/bin"}), "/no/bin in PATH"),
        (Build(env={"PATH": f"{empty}:/usr/bin"}), "no program in .*empty/bin"),
        (Build(path=[empty]), "would not be measured"),
        (Build(rocm_path=node.folder / "other"), f"{app} is not in .*other/bin"),
    ]
    for build, cause in causes:
        with pytest.raises(SetupError, match=cause):
            run(node, [app], build)


def test_a_bench_program_must_be_the_builds_or_load_its_library(node):
    node.write("pr/bin/rocprofv3", "", 0o755)

    with pytest.raises(SetupError, match=r"The build pr would not be measured: .*hipblaslt-bench is not in"):
        node.profile(
            node.write("list.csv", "m,n,k\n8,8,8\n"),
            profiler="none",
            build=Build(name="pr", rocm_path=node.folder / "pr"),
        )


@pytest.mark.parametrize(("name", "cause"), [("libhipblaslt", "program loads"), ("libx", "not be measured")])
def test_a_fallback_that_shows_only_in_the_run_fails_it_and_keeps_no_timing(node, installed, name, cause):
    own = library(node.folder / "pr", 2, name)

    result = run(node, late(installed), Build(env={"LD_LIBRARY_PATH": own.parent}))

    assert (result.status, result.retryable, node.measurements) == ("failed", False, [])
    assert cause in result.error


def test_a_script_may_start_the_builds_program(node, installed):
    app = program(node.folder / "pr/bin/app", installed, rpath_wins=True)

    assert run(node, ["sh", "-c", "app"], Build(path=[app.parent])).status == "complete"
