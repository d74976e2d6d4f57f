import pytest

from tests.gpu_host import GpuHost, script
from tests.support import EXAMPLE, cli


def test_every_problem_is_reported_at_once_with_its_fix(tmp_path):
    (tmp_path / "file").touch()
    settings = {
        "sysroot": "",
        "rocm-path": "",
        "lease-dir": "file/a",
        "scratch-dir": "file/b",
        "tensile-path": "T",
    }
    options = [f"--{name}={tmp_path / value}" for name, value in settings.items()]

    report = cli("doctor", *options, env={"PATH": str(tmp_path)}, status=1).stderr

    for cause in (
        "dev/kfd",
        "rocprofv3 was not found",
        "lease folder",
        "file/b cannot be written",
        "tensile_path",
    ):
        assert cause in report
    assert report.count("\nProblem ") == report.count("\n  Fix: ") >= 5


def test_a_sound_host_passes_and_the_smoke_test_goes_through_the_profiler(tmp_path, monkeypatch):
    GpuHost(tmp_path, monkeypatch)
    script(tmp_path / "rocm/bin/amd-smi", "echo []")

    report = cli("doctor", "--smoke").stdout

    assert "Devices: 8 of gfx90a" in report
    assert "rocprofv3, version 1.0.0, ROCm 7.1" in report
    assert "hipblaslt-bench ran under rocprofv3 on GPU 0" in report
    assert "301 dispatches were merged, and the package is complete" in report


@pytest.mark.parametrize(("version", "smi"), [("3.0.0", "rocm-smi"), ("3.3.1", "amd-smi"), ("3.4.0", None)])
def test_rocprof_compute_needs_the_smi_program_of_its_release(tmp_path, monkeypatch, version, smi):
    GpuHost(tmp_path, monkeypatch, compute=version)

    report = cli("doctor", "-b", "omniperf", "--workload", "rocblas-bench", status=1 if smi else 0).stderr

    assert (f"needs {smi} to profile" in report) == bool(smi)


def test_a_tool_that_the_smoke_test_does_not_use_does_not_stop_it(tmp_path, monkeypatch):
    GpuHost(tmp_path, monkeypatch, rocm="6.4")

    done = cli("doctor", "--smoke", "--tensile-path", "absent", status=1)

    assert "rocprof-sys from ROCm 6.4" in done.stderr
    assert "hipblaslt-bench ran under rocprofv3" in done.stdout
    assert "No problem" not in done.stdout


def test_the_smoke_test_finds_what_the_checks_cannot(tmp_path, monkeypatch):
    GpuHost(tmp_path, monkeypatch, rocprofv3="no-output")

    done = cli("doctor", "--smoke", "-b", "rocprofv3", "--workload", "rocblas-bench", status=1)

    assert "rocprofv3 recorded no kernel" in done.stderr


def test_the_smoke_test_takes_a_shape_of_the_users_benchmark_on_a_cpu():
    assert "gemm ran under none on CPU core" in cli("doctor", EXAMPLE, "--smoke", "--device", "cpu").stdout
