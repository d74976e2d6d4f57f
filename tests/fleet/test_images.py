"""The Dockerfiles, linted and with their install steps run outside a container."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.fleet.compose import DOCKER, search_path
from tests.fleet.processes import TOOLS, output_of
from tests.support import EXAMPLE, ROOT

DOCKERFILES = ["Dockerfile", "Dockerfile.rocm"]
_ROCPROF_COMPUTE = "import sys, pandas; print(sys.prefix, pandas.__version__, *sys.argv[1:])"


def instructions(dockerfile, keyword):
    text = (DOCKER / dockerfile).read_text().replace("\\\n", " ")
    return [line.split()[1:] for line in text.splitlines() if line.startswith(f"{keyword} ")]


def install_steps(dockerfile):
    return [step for step in instructions(dockerfile, "RUN") if step[0] == "sh"]


@pytest.mark.parametrize("dockerfile", DOCKERFILES)
def test_the_linter_finds_nothing(dockerfile):
    findings = output_of(
        "dockerfile-utils", "lint", "--json", DOCKER / dockerfile, env={"PATH": search_path(TOOLS)}
    )

    assert json.loads(findings) == []


def test_shellcheck_finds_nothing():
    assert output_of(TOOLS / "shellcheck", *DOCKER.glob("*.sh"), ROOT / "tests/fleet/install.sh") == ""


@pytest.mark.parametrize("dockerfile", DOCKERFILES)
def test_the_base_is_pinned_and_the_user_is_not_root(dockerfile):
    ((base,),) = instructions(dockerfile, "FROM")

    assert re.search(r":\D*\d+\.\d+\.\d+", base)
    assert instructions(dockerfile, "USER")[-1] == ["50000:50000"]


def test_the_build_context_is_what_the_dockerfiles_copy():
    copied = {source for name in DOCKERFILES for step in instructions(name, "COPY") for source in step[:-1]}
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]

    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied


@pytest.fixture(scope="module")
def opt(tmp_path_factory):
    """The worker image's /opt after its COPY and install steps, with a pretended rocprof-compute."""
    opt = tmp_path_factory.mktemp("opt")
    for path, text in {
        "bin/rocprof-compute": _ROCPROF_COMPUTE,
        "libexec/rocprofiler-compute/requirements.txt": "pandas",
    }.items():
        (opt / "rocm" / path).parent.mkdir(parents=True)
        (opt / "rocm" / path).write_text(text)

    def moved(word):
        return re.sub(r"^/opt", str(opt), word)

    for *sources, target in instructions("Dockerfile.rocm", "COPY"):
        Path(moved(target)).mkdir(parents=True, exist_ok=True)
        for source in (ROOT / source for source in sources):
            if source.is_dir():
                shutil.copytree(source, moved(target), dirs_exist_ok=True)
            else:
                shutil.copy(source, moved(target))
    for step in install_steps("Dockerfile.rocm"):
        output_of(*map(moved, step), env=os.environ | {"PATH": search_path(TOOLS)}, cwd=opt)
    yield opt
    shutil.rmtree(opt)


def run_in_image(opt, program, *arguments):
    env = {"PATH": search_path(opt / "airflow-venv/bin"), "HOME": str(opt / "airflow")}
    return output_of(program, *arguments, env=env, cwd=opt)


def test_the_small_image_takes_the_first_of_the_same_steps():
    assert install_steps("Dockerfile") == install_steps("Dockerfile.rocm")[:1]


def test_every_installed_package_is_pinned(opt):
    installed = run_in_image(
        opt, "uv", "pip", "freeze", "--python", "airflow-venv", "--exclude", "pip"
    ).splitlines()
    pins = (DOCKER / "requirements.txt").read_text().splitlines()

    unpinned = {re.split("[ =]", line)[0] for line in set(installed) - set(pins)}

    assert unpinned == {"airflow-rocprof"}, "run `make pins-fleet`"


def test_the_installed_provider_is_whole_and_airflow_finds_it(opt):
    (installed,) = opt.glob("airflow-venv/lib/*/site-packages/airflow_rocprof")
    source = opt / "source/airflow_rocprof"

    def files_in(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    providers = run_in_image(opt, "airflow", "providers", "list", "--output", "plain")
    run_in_image(opt, "airflow-rocprof", "split", EXAMPLE, "--out", "shards", "--shards", 2)

    assert files_in(installed) == files_in(source)
    assert {"airflow-rocprof", "apache-airflow-providers-celery", "apache-airflow-providers-amazon"} <= set(
        providers.split()
    )
    assert len(list(opt.glob("shards/*.yaml"))) == 2


def test_rocprof_compute_runs_in_an_environment_of_its_own(opt):
    printed = run_in_image(opt, "rocprof-compute", "--version")

    assert printed.split() == [str(opt / "rocprof-compute-venv"), "2.2.3", "--version"]
