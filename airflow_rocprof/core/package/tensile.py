"""Gather all shards' Tensile results in a package, and make the library logic of them.

The logic says which kernel a library should use for each size.
"""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from airflow_rocprof.core.benchmarks import TensileConfig, read_benchmark
from airflow_rocprof.core.benchmarks.yaml_io import dump_yaml, load_yaml
from airflow_rocprof.core.model.build import BUILD_FILE, as_build
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PLAN_FOLDER, Manifest, read_manifest
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.run import run_logged
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.files import file_checksum, scratch_folder, staged
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.options import as_words, option
from airflow_rocprof.core.util.store import LOCAL, Store
from airflow_rocprof.core.workloads.tensile.program import Tensile, program_problems
from airflow_rocprof.core.workloads.tensile.results import stem_for_logic

log = logging.getLogger(__name__)

LOGIC_CONFIG = "tensile/logic.yaml"
DATA_FOLDER = "tensile/2_BenchmarkData"

_SHARD_DATA_FOLDER = PurePosixPath("out/2_BenchmarkData")
# The shard comes first in a stem, so that the end, by which Tensile knows a winner file, stays as it is.
_SEPARATOR = "@"
# The step uses the default folders, and no GPU. With PinClocks it would end by resetting GPU 0's clocks.
_NOT_FOR_LOGIC = ("BenchmarkDataPath", "LibraryLogicPath", "Device", "PinClocks")


@dataclass(frozen=True, kw_only=True)
class LogicOptions:
    build: Any = option(
        None,
        "The Tensile that ran the sweep: a ``Build``, or its YAML file. By default the settings.",
        BUILD_FILE,
        templated=True,
    )
    extra_args: Sequence[str] = option(
        list, "Further arguments, such as TensileLite's ``--logic-format=json``.", "WORD", templated=True
    )


def gathered_name(shard: str, name: str, files: Mapping[str, Path]) -> str | None:
    """The place in the package of one of a shard's ``files``, if it belongs to a result pair.

    Half a pair stays with its shard: a CSV without its YAML would stop Tensile's logic step.
    """
    path = PurePosixPath(name)
    if path.parent != _SHARD_DATA_FOLDER:
        return None
    if not all(str(path.with_suffix(suffix)) in files for suffix in (".csv", ".yaml")):
        return None
    return f"{DATA_FOLDER}/{shard}{_SEPARATOR}{path.name}"


def gathered_from(package: Path, shard: str) -> dict[str, Path]:
    """A shard's pairs in a package, by the paths that they had in its result."""
    files = {}
    for file in (package / DATA_FOLDER).glob("*"):
        owner, _, name = file.name.rpartition(_SEPARATOR)
        if owner == shard:
            files[str(_SHARD_DATA_FOLDER / name)] = file
    return files


def write_logic_config(package: Path) -> None:
    """Write the part of the benchmark's config that runs the logic step alone."""
    logic = _logic_config(_find_config(package))
    (package / LOGIC_CONFIG).write_text(dump_yaml(logic), encoding="utf-8")
    if not logic["LibraryLogic"]:
        log.warning("The benchmark has no LibraryLogic, so %s leaves it to Tensile.", LOGIC_CONFIG)


def _logic_config(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    parameters = config.get("GlobalParameters") or {}
    return {
        "GlobalParameters": {name: value for name, value in parameters.items() if name not in _NOT_FOR_LOGIC},
        "LibraryLogic": dict(config.get("LibraryLogic") or {}),
    }


def _find_config(package: Path) -> dict[str, Any]:
    """A planned shard, or else the copy in a shard's result."""
    for pattern in (f"{PLAN_FOLDER}/*.yaml", f"*/*/{PLAN_FOLDER}/*.yaml", "shards/*/out/shard.yaml"):
        file = min(package.glob(pattern), default=None)
        if file and isinstance(benchmark := read_benchmark(file), TensileConfig):
            return benchmark.document
    return {}


def make_logic(
    package: Location, out: Location, options: LogicOptions, settings: Settings, store: Store = LOCAL
) -> list[str]:
    """Put a library logic file for each problem type into the folder ``out``, and return them."""
    if store.place(out).resolve().is_relative_to(store.place(package).resolve()):
        raise InputError(f"{out} is in the package {package}, which must not change. Choose another folder.")
    if not store.exists(join(package, MANIFEST_FILE)):
        raise InputError(f"{package} is not a package: it has no {MANIFEST_FILE}.")
    folder = store.fetch(package, only=lambda name: name == MANIFEST_FILE or name.startswith("tensile/"))
    manifest = read_manifest(folder)
    results, target = _intact_results(package, folder, manifest), _target(package, manifest)
    tools = Tools.of(settings, as_build(options.build or None))
    if problems := program_problems(tools):
        raise SetupError.of(problems)
    if manifest.status != "complete":
        log.warning("%s is partial, so the logic lacks what was not measured.", package)
    with scratch_folder(settings.scratch_root) as scratch:
        _copy_results(results, scratch / Path(DATA_FOLDER).name)
        _run(Tensile.of(tools), folder / LOGIC_CONFIG, scratch, target, as_words(options.extra_args))
        if not (written := sorted(filter(Path.is_file, scratch.glob("3_LibraryLogic/*")))):
            raise RocprofError(f"Tensile left no library logic for {package}. See its output above.")
        return [_publish(file, join(out, file.name), store) for file in written]


def _intact_results(package: Location, folder: Path, manifest: Manifest) -> list[Path]:
    names = [name for name in manifest.checksums if name.startswith(f"{DATA_FOLDER}/")]
    if not names:
        raise InputError(f"{package} has no results of Tensile. Only the workload tensile leaves those.")
    for name in (*names, LOGIC_CONFIG):
        if not (folder / name).is_file() or file_checksum(folder / name) != manifest.checksums.get(name):
            raise InputError(f"{package} differs from its manifest: {name} has changed or is missing.")
    return [folder / name for name in names]


def _target(package: Location, manifest: Manifest) -> str:
    results = (shard.result for shard in manifest.shards if shard.result)
    targets = sorted({result.device.gfx_target for result in results if result.workload == "tensile"})
    if len(targets) > 1:
        raise InputError(f"{package} was measured on {' and '.join(targets)}, and a logic is for one target.")
    return "".join(targets)


def _copy_results(files: list[Path], folder: Path) -> None:
    folder.mkdir()
    for file in files:
        stem = stem_for_logic(file.stem, file.with_suffix(".csv"))
        shutil.copyfile(file, folder / f"{stem}{file.suffix}")


def _run(tensile: Tensile, stored: Path, scratch: Path, target: str, words: list[str]) -> None:
    # A package of an earlier release has parameters in it that reach for GPU 0.
    config = _logic_config(load_yaml(stored.read_text(encoding="utf-8"), stored))
    # With UseEffLike, TensileLite asks a GPU for its clock, and then prompts for it without end.
    config["GlobalParameters"] |= {"UseEffLike": False, **tensile.target_parameters(target)}
    (file := scratch / "logic.yaml").write_text(dump_yaml(config), encoding="utf-8")
    # Without a prebuilt client it would first build one, which this step never starts.
    flags = ["--prebuilt-client", "/bin/true", *tensile.target_flags(target), *words]
    argv, tools = [tensile.path, str(file), str(scratch), *flags], tensile.tools
    environment = {**tools.environment, "ROCR_VISIBLE_DEVICES": ""}
    launched = tools.launcher.wrap(argv, environment, scratch) if tools.launcher else argv
    run_logged("Tensile", launched, cwd=scratch, env=environment)


def _publish(file: Path, location: Location, store: Store) -> str:
    with staged(target := store.draft(location)) as draft:
        shutil.copyfile(file, draft)
    return store.publish(target, location)
