"""Read the ``index.yaml`` of a package."""

import logging
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version

from airflow_rocprof.core.util.errors import InputError

log = logging.getLogger(__name__)

INDEX_FILE = "index.yaml"
TOP_KEY = "rocprofiler-sdk"
PACKAGE_VERSION = "1.0"

_MAX_BYTES = 16 * 2**20


class Index(msgspec.Struct):
    files: list[str] | str
    path: str = "."
    rocpd_package_version: str = PACKAGE_VERSION

    @property
    def entries(self) -> list[str]:
        return [name for name in ([self.files] if isinstance(self.files, str) else self.files) if name]


def read_index(file: Path) -> Index:
    try:
        index = msgspec.convert(_load(file)[TOP_KEY]["rocpd"], Index)
    except (KeyError, TypeError):
        raise InputError(f"{file} is not a rocpd index: it has no '{TOP_KEY}: rocpd:' section.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{file} is not a valid rocpd index: {error}.") from error
    _check_version(file, index.rocpd_package_version)
    return index


def _load(file: Path) -> Any:
    import yaml  # A sixth of the start of a command that is given databases.

    try:
        if file.stat().st_size > _MAX_BYTES:
            raise InputError(f"{file} is not a rocpd index: it is larger than {_MAX_BYTES >> 20} MB.")
        with file.open("rb") as stream:
            # Every scalar stays text, so an unquoted version 1.10 does not turn into 1.1.
            return yaml.load(stream, yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}.") from error


def _check_version(file: Path, text: str) -> None:
    try:
        version, known = Version(text), Version(PACKAGE_VERSION)
    except InvalidVersion:
        raise InputError(f"{file}: rocpd_package_version {text!r} is not a version number.") from None
    note = f"{file} has package version {text}, which is newer than the {PACKAGE_VERSION} known here."
    if version.major > known.major:
        raise InputError(f"{note} Upgrade airflow-rocprof, or name the databases themselves.")
    if version > known:
        log.warning("%s Only its list of files is read.", note)
