"""docker/compose.yaml as Docker Compose reads it. The drill takes its commands and settings from here."""

import json
import os
import shutil

from tests.fleet.processes import TOOLS, output_of
from tests.support import ROOT

DOCKER = ROOT / "docker"


def make_env_file(folder):
    """New secrets, made as a user makes them, but not in the checkout."""
    output_of(shutil.copy(DOCKER / "make-env.sh", folder))
    return folder / ".env"


def config_command(env_file, profile="*"):
    options = ["--file", DOCKER / "compose.yaml", "--env-file", env_file, "--profile", profile]
    return ["env", "-i", f"HOME={env_file.parent}", TOOLS / "docker-compose", *options, "config"]


def read_services(env_file, profile="*"):
    text = output_of(*config_command(env_file, profile), "--format", "json")
    # The output is a compose file again, in which a dollar sign is doubled.
    return json.loads(text.replace("$$", "$"))["services"]


def search_path(*first):
    return os.pathsep.join(map(str, (*first, os.defpath)))
