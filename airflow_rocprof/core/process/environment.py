"""The allow-list of environment variables: which a program receives, and whose values we publish."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util.logins import may_name_a_login, sounds_like_a_login

VISIBILITY_VARIABLES = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)
PRELOAD = "LD_PRELOAD"

_SYSTEM = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
_RANKS = ("SLURM_JOB_ID", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "LOCAL_RANK")
_THREADS = ("OMP_*", "OPENBLAS_*", "MKL_NUM_THREADS")
_INSTALLATION = ("ROCM_PATH", "ROCM_HOME", "ROCM_VERSION", "ROCM_VER", "XDG_CACHE_HOME")
_PROFILERS = ("ROCPROF", "ROCPROF_*", "ROCPROFILER_*", "ROCPROFSYS_*")
_SURROUNDINGS = (*VISIBILITY_VARIABLES, *_SYSTEM, *_RANKS, *_THREADS, *_INSTALLATION, *_PROFILERS)
_GPU_SOFTWARE = (
    # The runtime
    *("HSA_*", "HIP_*", "ROCR_*", "ROCM_*", "ROC_*", "AMD_*", "AMDGCN_*", "DEBUG_CLR_*", "DEBUG_HIP_*"),
    *("GPU_MAX_*", "GPU_FORCE_*", "GPU_ARCHS", "CUDA_*"),
    # Libraries of kernels
    *("ROCBLAS_*", "HIPBLAS*", "TENSILE_*", "MIOPEN_*", "MIGRAPHX_*", "ROCFFT_*", "ROCSOLVER_*"),
    *("ROCSPARSE_*", "AITER_*", "CK_*", "TRITON_*", "FLASH_ATTENTION_*", "NVTE_*", "TE_HIPBLASLT_*"),
    *("AOTRITON_*", "FLYDSL_*"),
    # Collectives
    *("NCCL_*", "RCCL_*", "MSCCL*", "GLOO_*", "UCX_*", "FI_*", "OMPI_MCA_*", "ROCSHMEM_*", "MORI_*"),
    # Frameworks, servers and their models
    *("PYTORCH_*", "TORCH_*", "TORCHINDUCTOR_*", "TORCHDYNAMO_*", "DISABLE_ADDMM_*", "USE_ROCM_*"),
    *("XLA_*", "JAX_*", "TF_ROCM_*", "VLLM_*", "SGLANG_*", "SGL_*", "ATOM_*", "GGML_*"),
    *("HF_*", "HUGGINGFACE_*", "TRANSFORMERS_*", "TOKENIZERS_*", "SAFETENSORS_*"),
)
_ALLOWED = (*_SURROUNDINGS, *_GPU_SOFTWARE)

# No wildcard matches these: Airflow's configuration and its interpreter, and an account's login.
_OUR_OWN = re.compile(r"_?AIRFLOW|PYTHON|VIRTUAL_ENV|CONDA", re.IGNORECASE)
_ACCOUNT = re.compile(r"SECRET|(?<!PER_)TOKEN$|PASSW|PASSPHRASE|CREDENTIAL", re.IGNORECASE)
# No program's kernels depend on these, so nobody need hear that they were left out.
_NOT_MISSED = re.compile(
    r"_?AIRFLOW|XDG_|SSH_|LC_|LESS|BASH|DBUS_|(COLOR)?TERM|(_|(OLD)?PWD|SHELL|SHLVL|HOSTNAME|MAIL|LS_COLORS|PS1)$"
)
# Inherited, these would send a profiler's output where nobody collects it.
_OUTPUT_REDIRECTS = ("ROCPROF_OUTPUT_", "ROCPROF_TMPDIR", "ROCPROFSYS_OUTPUT_", "ROCPROFSYS_DATABASE_DIR")
SYSTEM_PROGRAMS = (Path("/bin"), Path("/usr/bin"), Path("/usr/local/bin"))


def is_passed(name: str, pass_env: Collection[str] = ()) -> bool:
    """Whether a program inherits a variable. The user's own patterns match nothing that may be a login."""
    if _OUR_OWN.match(name) or _ACCOUNT.search(name):
        return name in pass_env
    return name in pass_env or _matches(name, _ALLOWED if may_name_a_login(name) else (*_ALLOWED, *pass_env))


def is_published(name: str, keep_env: Collection[str] = ()) -> bool:
    """Whether a variable's value may appear in results and databases."""
    if _OUR_OWN.match(name) or sounds_like_a_login(name):
        return name in keep_env
    return _matches(name, (*_ALLOWED, *keep_env))


def sets_up_gpu_software(name: str) -> bool:
    """Whether a variable may choose a program's kernels."""
    return _matches(name, _GPU_SOFTWARE) and not _matches(name, _SURROUNDINGS)


def left_out(environment: Mapping[str, str]) -> list[str]:
    """The names of our own variables that a program with this environment might miss."""
    dropped = os.environ.keys() - environment.keys() - set(VISIBILITY_VARIABLES)
    return sorted(name for name in dropped if not _NOT_MISSED.match(name))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def tool_environment(settings: Settings, named: Mapping[str, str] | None = None) -> dict[str, str]:
    """The allowed part of our environment, without a GPU mask, and ``named`` on top."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if is_passed(name, settings.pass_env)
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
            # The build's own variable comes first, so that it can add one library to a ROCm.
            own = build.env.get("LD_LIBRARY_PATH")
            others = None if own else variables.get("LD_LIBRARY_PATH")
            variables["LD_LIBRARY_PATH"] = _in_front([own or "", str(libraries)], others)
    return variables | {"PATH": _in_front(program_folders(build), variables["PATH"])}


def without_preload(environment: Mapping[str, str]) -> dict[str, str]:
    """For our own scripts and for a launcher, which may not be able to load the build's library."""
    return {name: value for name, value in environment.items() if name != PRELOAD}


def program_folders(build: Build) -> list[str]:
    return [*map(str, build.path), *([f"{build.rocm_path}/bin"] if build.rocm_path else [])]


def _in_front(folders: list[str], others: str | None) -> str:
    # An empty entry would stand for the working folder.
    return os.pathsep.join(filter(None, [*folders, others]))


def _path_without_our_interpreter() -> str:
    """AMD's tools start with ``env python3``, and Airflow's packages are not the ones that they need.

    The folder stays if pip has installed ROCm there too.
    """
    ours = Path(sys.executable).parent.resolve()
    stays = ours in SYSTEM_PROGRAMS or (ours / "rocprofv3").exists()
    # Absolute, because a workload runs in another folder.
    folders = [Path(folder).absolute() for folder in os.get_exec_path()]
    return (
        os.pathsep.join(str(folder) for folder in folders if stays or folder.resolve() != ours) or os.defpath
    )
