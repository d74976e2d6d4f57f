import os

import pytest

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.profilers import make_profiler, profiler_names
from airflow_rocprof.core.util.errors import InputError
from tests.gpu_host import as_plain_user
from tests.support import cli, recorded

RECORDER = '#!/bin/sh\nprintf "[%s]" "$@" > "$AIRFLOW_ROCPROF_OUT/arguments"\necho careful >&2\n'


def test_the_first_of_a_name_wins(node, monkeypatch):
    node.write("first/npu-profile", RECORDER)
    winner = node.write("second/npu-profile", RECORDER, 0o755)
    for name in ("npu", "dsp", "none"):
        node.write(f"path/{name}-profile", RECORDER, 0o755)
    node.configure(driver_dirs=f"{node.folder}/absent,{node.folder}/first,{winner.parent}")
    monkeypatch.setenv("PATH", f"{node.folder}/path")

    assert profiler_names(node.settings)[-3:] == ["none", "npu", "dsp"]
    assert make_profiler("npu", {}, node.settings).program == winner
    with pytest.raises(InputError, match=r"Unknown profiler 'tpu'.*npu, dsp"):
        make_profiler("tpu", {}, node.settings)
    with pytest.raises(InputError, match="takes arguments, not options"):
        make_profiler("npu", {"trace": "hip"}, node.settings)


def test_a_folder_on_path_that_the_user_cannot_enter_is_passed_over(node, monkeypatch):
    node.write("open/npu-profile", RECORDER, 0o755)
    (node.folder / "private").mkdir(mode=0)
    monkeypatch.setenv("PATH", "private/bin:open")

    assert as_plain_user(lambda: profiler_names(Settings())[-1], node.folder) == "npu"


@pytest.mark.parametrize("arguments", [[], ["--model", "a b", "--", "{out}", ""]])
def test_gets_its_arguments_unchanged(node, arguments):
    driver = node.write("drivers/npu-profile", RECORDER, 0o755)
    env = {"PATH": f"{driver.parent}:{os.environ['PATH']}"}
    done = cli("profile", "--out", node.folder / "out", "-b", "npu", "--", *arguments, env=env)

    assert (node.folder / "out/profile/arguments").read_text() == f"[{']['.join(arguments)}]"
    assert "npu-profile: careful" in done.stderr


def test_only_its_rocpd_databases_count(node):
    copies = {"trace.db": "rocpd/*ck-bmm*", "old.db": "not-rocpd/rocprof-v1*"}
    lines = [f'cp {next(recorded().glob(x))} "$AIRFLOW_ROCPROF_OUT/{name}"\n' for name, x in copies.items()]
    node.configure(
        driver_dirs=node.write("drivers/npu-profile", "#!/bin/sh\n" + "".join(lines), 0o755).parent
    )
    result = node.profile(profiler="npu")

    assert (result.status, result.databases) == ("complete", ["profile/trace.db"])


def test_wraps_the_command_of_a_workload(node):
    script = (
        '#!/bin/sh\necho careful >&2\nrocprofv3 --kernel-trace -d "$AIRFLOW_ROCPROF_OUT" -- "$@"\nexit 3\n'
    )
    node.configure(driver_dirs=node.write("drivers/npu-profile", script, 0o755).parent)
    result = node.profile(node.write("one.csv", "m,n,k\n8,8,8\n"), profiler="npu")

    assert "npu-profile exited with status 3. The timings are kept" in result.error
    assert result.measured_shapes == 1
    assert len(result.databases) == len(node.calls("rocprofv3")) == 1
    assert "npu-profile: careful" in (node.out / "output.log").read_text()
