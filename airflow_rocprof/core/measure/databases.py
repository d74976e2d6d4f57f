"""The databases that a run left: which are sound, what they say of its kernels, and no secret in any."""

import logging
import mmap
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from airflow_rocprof.core.model.shard_result import KernelResources
from airflow_rocprof.core.process.environment import is_published
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.rocpd import facts
from airflow_rocprof.core.rocpd.scrub import scrub_in_place
from airflow_rocprof.core.rocpd.sqlite import sidecars
from airflow_rocprof.core.util.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Databases:
    sound: list[Path] = field(default_factory=list)
    damaged: dict[Path, str] = field(default_factory=dict)
    """With the cause."""


def sort_out(paths: Iterable[Path]) -> Databases:
    databases = Databases()
    for path in paths:
        try:
            _make_our_own(path)
            facts.check_database(path)
            databases.sound.append(path)
        except (InputError, OSError) as error:
            databases.damaged[path] = str(error)
    return databases


def remove_secrets(databases: Databases, job: Job, named: Iterable[str]) -> None:
    """Scrub every rocpd database that would be published, also those that the command made on its own.

    The job's secrets are struck from all its other files too.

    :param named: The variables that the user gave the workload.
    """
    keep, secrets = job.tools.settings.keep_env, job.secrets
    found = {path for folder in (job.out_dir, job.profile_dir) for path in folder.rglob("*.db")}
    others = sort_out(found - {*databases.sound, *databases.damaged})
    for path in databases.sound + others.sound:
        scrub_in_place(path, keep, secrets)
    private = [name for name in named if not is_published(name, keep)]
    for path in databases.damaged:
        _set_aside(path, private)
    files = {path for folder in (job.out_dir, job.profile_dir) if secrets for path in folder.rglob("*")}
    for path in filter(Path.is_file, files - {*databases.sound, *others.sound}):
        _strike_out(path, list(map(os.fsencode, secrets)))


def kernel_resources(databases: Sequence[Path], kernels: set[str]) -> dict[str, KernelResources]:
    """The resources of these kernels, by the workload's names for them."""
    if not (kernels and databases):
        return {}
    recorded = facts.kernel_resources(databases)
    known = {_bare(name): resources for name, resources in recorded.items()}
    found = {name: recorded.get(name) or known.get(_bare(name)) for name in sorted(kernels)}
    return {name: resources for name, resources in found.items() if resources}


def nodes_with_kernels(databases: Sequence[Path]) -> set[int]:
    """The KFD nodes on which kernels ran. No mask and no container renumbers those."""
    return {agent.node for _, agent in facts.agents_with_kernels(databases)}


def why_unrecorded(databases: Databases, job: Job) -> str:
    """The likely cause. rocprofv3 spools its records to files, which it removes once it has written them."""
    if databases.damaged or any(job.work_dir.glob(".rocprofv3/*.dat")):
        return "A worker was probably ended while it wrote its profile. Give it longer to shut down."
    return (
        "Unless the command uses fewer GPUs than it was given, a worker was probably forked without exec, "
        "which records nothing. Start the workers with the method spawn."
    )


def _bare(kernel: str) -> str:
    """``gemm`` for ``gemm.kd``, and for ``void gemm(float*) [clone .kd]``."""
    name = re.sub(r"\.kd$| \[clone \.kd\]$", "", kernel).replace("(anonymous namespace)::", "")
    return name.removeprefix("void ").partition("(")[0].strip()


def _make_our_own(path: Path) -> None:
    """Scrubbing must not reach through a link into a file of the user's."""
    if path.is_symlink() or path.stat().st_nlink > 1:
        shutil.copyfile(path, copy := path.with_name(f"{path.name}.copy"))
        copy.replace(path)
    path.chmod(path.stat().st_mode | 0o600)


def _strike_out(path: Path, secrets: list[bytes]) -> None:
    """With as many stars as a secret has bytes, so that a binary file stays valid."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        places = [found.span() for found in re.finditer(b"|".join(map(re.escape, secrets)), content)]
    if places:
        _make_our_own(path)
        with path.open("r+b") as target:
            for start, end in places:
                os.pwrite(target.fileno(), b"*" * (end - start), start)


def _set_aside(path: Path, private: list[str]) -> None:
    """A damaged database cannot be scrubbed. If it may stay, it does so under a name that no merge takes."""
    for file in (path, *sidecars(path)):
        if file.is_file() and private:
            log.warning("The damaged %s is not kept, as it may hold the value of %s.", file.name, private[0])
            file.unlink()
        elif file.is_file():
            file.rename(file.with_name(f"{file.name}.damaged"))
