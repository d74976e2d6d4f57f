"""PostgreSQL, Redis and the S3 store, on free loopback ports, with the compose file's secrets."""

import os
import re
from pathlib import Path

from tests.fleet.compose import search_path
from tests.fleet.processes import LOOPBACK, TOOLS, Service, free_port, output_of

# PostgreSQL refuses to run as root. The capability lets it reach a checkout that only root may enter.
_NOT_AS_ROOT = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]
_STORE_SIDE_PORTS = [
    *("master.port", "volume.port", "filer.port"),
    *("master.port.grpc", "volume.port.grpc", "filer.port.grpc", "s3.port.grpc"),
]


def _environment(definition, folder):
    return {"PATH": search_path(TOOLS), "HOME": str(folder), **definition["environment"]}


def postgres(definition, port, folder):
    env = _environment(definition, folder)
    user, password_file = env["POSTGRES_USER"], folder / "password"
    password_file.write_text(env["POSTGRES_PASSWORD"])
    prefix = _NOT_AS_ROOT if os.geteuid() == 0 else []
    data = ["-D", folder / "data"]
    login = ["--username", user, "--pwfile", password_file, "--auth", "scram-sha-256"]
    output_of(*prefix, "initdb", *data, *login, "--encoding", "UTF8", "--no-sync", env=env, cwd=folder)
    output_of(*prefix, "postgres", "--single", *data, "postgres", input=f"CREATE DATABASE {user}", env=env)
    argv = [*prefix, "postgres", *data, "-h", LOOPBACK, "-p", port, "-k", "", "--fsync=off"]
    return Service("postgres", argv, env, folder)


def redis(definition, port, folder):
    argv = [*definition["command"], "--bind", LOOPBACK, "--port", port]
    return Service("redis", argv, _environment(definition, folder), folder)


class _Store(Service):
    def stop(self):
        """SeaweedFS also opens a socket in /tmp for each gRPC port, and leaves some behind."""
        super().stop()
        for part, port in re.findall(r"-(\w+)\.port\.grpc=(\d+)", " ".join(self.argv)):
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


def store(definition, port, folder):
    command = [word.replace("0.0.0.0", LOOPBACK) for word in definition["command"]]
    ports = [f"-s3.port={port}", *(f"-{name}={free_port()}" for name in _STORE_SIDE_PORTS)]
    sockets = [f"-{part}.localSocket={part}.sock" for part in ("filer", "s3")]
    # The image's entry point sets the folder and the sizes.
    disk = ["-dir=.", "-volume.max=32", "-master.volumeSizeLimitMB=256", "-volume.minFreeSpace=50MiB"]
    time_outs = ["-volume.preStopSeconds=0"]
    argv = ["weed", *command, *ports, *sockets, *disk, *time_outs]
    return _Store("store", argv, _environment(definition, folder), folder)
