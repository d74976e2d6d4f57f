"""The one allow-list of environment variables: what workloads receive, and what published databases keep."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings

VISIBILITY_VARIABLES = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)

_SYSTEM = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
_RANKS = ("SLURM_JOB_ID", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "LOCAL_RANK")
_THREADS = ("OMP_*", "OPENBLAS_*", "MKL_NUM_THREADS")
_RUNTIME = ("HSA_*", "HIP_*", "ROCR_*", "AMD_LOG_LEVEL", "AMD_SERIALIZE_*", "GPU_MAX_HW_QUEUES")
_INSTALLATION = ("ROCM_PATH", "ROCM_HOME", "ROCM_VERSION", "ROCM_VER", "PYTORCH_ROCM_ARCH")
_LIBRARIES = ("ROCBLAS_*", "HIPBLASLT_*", "TENSILE_*", "MIOPEN_*", "PYTORCH_TUNABLEOP_*")
_PROFILERS = ("ROCPROF", "ROCPROF_*", "ROCPROFILER_*", "ROCPROFSYS_*")
_ALLOWED = (
    *VISIBILITY_VARIABLES,
    *_SYSTEM,
    *_RANKS,
    *_THREADS,
    *_RUNTIME,
    *_INSTALLATION,
    *_LIBRARIES,
    *_PROFILERS,
)

# No wildcard lets these through: Airflow's configuration, its interpreter, and what sounds like a login.
_OUR_OWN = re.compile(r"_?AIRFLOW|PYTHON|VIRTUAL_ENV|CONDA", re.IGNORECASE)
_LOGIN = re.compile(
    r"SECRET|TOKEN|PASSW|PASSPHRASE|CREDENTIAL|AUTH|COOKIE|PRIVATE|LICEN[CS]E|WEBHOOK|CONNECTION"
    r"|KEYS?(_|$)|(^|_)(PASS|PWD?|PAT|JWT|CREDS?|CERT|CONN|DSN|UR[IL]|PROXY|SESSION|LOGIN)(_|$)",
    re.IGNORECASE,
)
# Inherited, these would send a profiler's output where nobody collects it.
_OUTPUT_REDIRECTS = ("ROCPROF_OUTPUT_", "ROCPROF_TMPDIR", "ROCPROFSYS_OUTPUT_", "ROCPROFSYS_DATABASE_DIR")
_SYSTEM_PROGRAMS = (Path("/bin"), Path("/usr/bin"), Path("/usr/local/bin"))


def sounds_like_a_login(name: str) -> bool:
    return _LOGIN.search(name) is not None


def is_allowed(name: str, extra_patterns: Iterable[str] = ()) -> bool:
    """Whether a variable is on the allow-list, or matches one of the user's names or glob patterns."""
    patterns = (*_ALLOWED, *extra_patterns)
    if _OUR_OWN.match(name) or sounds_like_a_login(name):
        return name in patterns
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def tool_environment(settings: Settings, named: Mapping[str, str] | None = None) -> dict[str, str]:
    """The allowed part of our environment, without a GPU mask, and ``named`` on top."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if is_allowed(name, settings.pass_env)
        and name not in VISIBILITY_VARIABLES
        and not name.startswith(_OUTPUT_REDIRECTS)
    }
    # AMD's tools start one another by name: rocprof-compute runs rocminfo, amd-smi and rocprofv3.
    path = f"{_path_without_our_interpreter()}{os.pathsep}{Path(settings.rocm_path, 'bin').absolute()}"
    return {**inherited, "PATH": path, **(named or {})}


def with_build(
    environment: Mapping[str, str], build: Build, is_folder: Callable[[Path], bool] = Path.is_dir
) -> dict[str, str]:
    """With the build's variables, and its own folders before any others."""
    variables = {**environment, **build.env}
    if build.rocm_path:
        variables["ROCM_PATH"] = str(build.rocm_path)
        if is_folder(libraries := Path(build.rocm_path, "lib")):
            variables["LD_LIBRARY_PATH"] = _in_front([str(libraries)], variables.get("LD_LIBRARY_PATH"))
    return variables | {"PATH": _in_front(program_folders(build), variables["PATH"])}


def program_folders(build: Build) -> list[str]:
    return [*map(str, build.path), *([f"{build.rocm_path}/bin"] if build.rocm_path else [])]


def _in_front(folders: list[str], others: str | None) -> str:
    # An empty entry would stand for the working folder.
    return os.pathsep.join(filter(None, [*folders, others]))


def _path_without_our_interpreter() -> str:
    """AMD's tools start with ``env python3``, and Airflow's packages are not the ones that they need."""
    ours = Path(sys.executable).parent.resolve()
    # Absolute, because a workload runs in another folder.
    folders = [Path(folder).absolute() for folder in os.get_exec_path()]
    kept = [str(folder) for folder in folders if ours in _SYSTEM_PROGRAMS or folder.resolve() != ours]
    return os.pathsep.join(kept) or os.defpath
