"""What ``run`` costs beyond the two stages that do its work."""

import resource

from tests.support import whole_command


def cpu_seconds(*commands):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    for command in commands:
        whole_command(*command)
    return used() - before


def test_run_costs_at_most_three_times_profile_and_package(tmp_path):
    (benchmark := tmp_path / "two.csv").write_text("m,n,k\n64,64,64\n128,64,64\n")
    whole, parts = [], []
    for out in (tmp_path / str(number) for number in range(3)):
        whole.append(cpu_seconds(["run", benchmark, "--devices", "cpu", "--out", out]))
        profile = ["profile", benchmark, "--device", "cpu", "--out", out / "shard"]
        parts.append(cpu_seconds(profile, ["package", out / "shard", "--out", out / "p"]))

    print(f"\nrun: {min(whole):.2f} s of CPU. profile and package: {min(parts):.2f} s.")
    assert 0 < min(whole) <= 3 * min(parts)
