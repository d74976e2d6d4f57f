import resource

import pytest

from tests.profiles import ENVIRONMENT, dispatches_in, environments_in, make_profile, snapshot
from tests.support import cli, recorded


def test_merge_prints_its_file_and_notes_a_repeat(tmp_path):
    done = cli(
        "merge", recorded("rocpd"), recorded("rocpd") / "*ck-bmm*", "--out", "new/all.db", cwd=tmp_path
    )

    assert done.stdout == "new/all.db\n"
    assert "counts once" in done.stderr
    assert dispatches_in(tmp_path / "new/all.db") == 1957


@pytest.mark.parametrize(
    ("options", "kept"),
    [([], ["PATH"]), (["--keep-env", "TEAM_*"], ["PATH", "TEAM_NAME"]), (["--no-scrub"], list(ENVIRONMENT))],
)
def test_the_user_decides_what_is_scrubbed(tmp_path, options, kept):
    cli("merge", make_profile(tmp_path / "a.db"), "--out", tmp_path / "all.db", *options)

    assert environments_in(tmp_path / "all.db") == [{name: ENVIRONMENT[name] for name in kept}]


def test_a_full_disk_leaves_the_earlier_output_and_blames_no_input(tmp_path):
    arguments = ["merge", make_profile(tmp_path / "a.db"), "--out", tmp_path / "all.db"]
    cli(*arguments)
    before = snapshot(tmp_path)

    done = cli(
        *arguments,
        *("--scratch-dir", tmp_path / "scratch"),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )

    assert f"Cannot write {tmp_path}/scratch" in done.stderr
    assert snapshot(tmp_path) == before
