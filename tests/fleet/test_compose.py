"""The compose file and the Kubernetes example, checked without an engine or a cluster."""

import re
import stat
import subprocess

import kubernetes_validate
import pytest
import yaml
from cryptography.fernet import Fernet

from airflow_rocprof.core.model.settings import Settings
from tests.fleet.compose import DOCKER, config_command, make_env_file, read_services
from tests.fleet.processes import TOOLS, output_of

ALWAYS = {
    "postgres",
    "redis",
    "store",
    "init",
    "api-server",
    "scheduler",
    "dag-processor",
    "triggerer",
    "worker",
}


@pytest.fixture
def env_file(tmp_path):
    return make_env_file(tmp_path)


def read_secrets(env_file):
    lines = env_file.read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("GPU_GROUP"))


def test_the_secrets_are_random_private_and_never_overwritten(env_file, tmp_path_factory):
    secrets = read_secrets(env_file)
    others = read_secrets(make_env_file(tmp_path_factory.mktemp("other")))

    again = subprocess.run([env_file.with_name("make-env.sh")], capture_output=True)

    assert len({*secrets.values(), *others.values()}) == 2 * len(secrets)
    assert Fernet(secrets["FERNET_KEY"])
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600
    assert again.returncode == 1
    assert read_secrets(env_file) == secrets


def test_no_secret_has_a_default(env_file):
    secrets = read_secrets(env_file)
    named = re.findall(r"\$\{(\w*(?:PASSWORD|SECRET|KEY)\w*)", (DOCKER / "compose.yaml").read_text())
    assert set(named) == set(secrets)

    for left_out in secrets:
        env_file.write_text("".join(f"{name}={secrets[name]}\n" for name in secrets if name != left_out))
        refused = subprocess.run(config_command(env_file), capture_output=True, text=True)

        assert refused.returncode != 0
        assert left_out in refused.stderr


def test_the_cpu_profile_needs_no_gpu(env_file):
    services = read_services(env_file, "cpu")

    assert set(services) == ALWAYS | {"cpu-worker"}
    assert not any("devices" in service for service in services.values())
    assert (
        services["worker"]["environment"]["AIRFLOW__ROCPROF__GPU_QUEUE"] in services["cpu-worker"]["command"]
    )


def test_the_gpu_worker_gets_the_devices_their_group_and_the_hosts_leases(env_file):
    with env_file.open("a") as file:
        file.write("GPU_GROUP=993\n")

    services = read_services(env_file, "gpu")

    assert set(services) == ALWAYS | {"gpu-worker"}
    worker = services["gpu-worker"]
    assert [device["source"] for device in worker["devices"]] == ["/dev/kfd", "/dev/dri"]
    assert worker["group_add"] == ["993"]
    assert (Settings().lease_dir,) * 2 in [(mount["source"], mount["target"]) for mount in worker["volumes"]]
    assert worker["environment"]["AIRFLOW__ROCPROF__GPU_QUEUE"] in worker["command"]


def test_published_ports_bind_to_loopback(env_file):
    ports = [port for service in read_services(env_file).values() for port in service.get("ports", ())]

    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("service", "asking"),
    [("postgres", "postgres --version"), ("redis", "redis-server --version"), ("store", "weed version")],
)
def test_the_drill_runs_the_versions_that_the_compose_file_pins(env_file, service, asking):
    pinned = re.search(r":(\d+\.[\d.]+)", read_services(env_file)[service]["image"])[1]
    program, option = asking.split()

    assert pinned in re.findall(r"\d+\.[\d.]+", output_of(TOOLS / program, option))


def test_the_kubernetes_example_fits_the_schema_and_asks_for_a_gpu():
    deployment = yaml.safe_load((DOCKER / "kubernetes.yaml").read_text())

    kubernetes_validate.validate(deployment, "1.35", strict=True)

    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"amd.com/gpu": 1}
