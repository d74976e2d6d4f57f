"""``NAME.rpdb.accepted``: the marker beside a package that makes its timings the new normal."""

from datetime import datetime
from pathlib import Path

from airflow_rocprof.core.model.kernel_file import KERNELS_FILE
from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.util.checksums import checksum, file_checksum
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.documents import Document, read_document
from airflow_rocprof.core.util.errors import InputError

ACCEPTED_SUFFIX = ".accepted"


class Acceptance(Document, kw_only=True):
    format_version: int = 1
    accepted_at: datetime | None = None
    accepted_by: str = ""
    reason: str = ""
    shapes: list[str] = []
    """As messages print them. Empty if the whole night is accepted."""
    timings_checksum: str = ""
    """Of the measurements that were accepted. A marker without it holds for any."""


def marker_of(package: Path) -> Path:
    """A link such as ``latest.rpdb`` has the marker of the package that it points to."""
    package = package.resolve()
    return package.with_name(package.name + ACCEPTED_SUFFIX)


def read_marker(marker: Path) -> Acceptance | None:
    if not marker.exists():
        return None
    is_made_by_hand = marker.is_file() and not marker.read_bytes().lstrip().startswith(b"{")
    return Acceptance() if is_made_by_hand else read_document(Acceptance, marker)


def acceptance_of(night: Path) -> Acceptance | None:
    """What the marker beside a night accepts. Raises InputError if it is damaged, or for other timings."""
    acceptance = read_marker(marker_of(night))
    if acceptance and acceptance.timings_checksum and acceptance.timings_checksum != timings_checksum(night):
        raise InputError("its timings were replaced after they had been accepted.")
    return acceptance


def timings_checksum(night: Path) -> str:
    if not night.is_dir():
        return file_checksum(night)
    if (night / MEASUREMENTS_FILE).exists():
        return file_checksum(_timings_file(night))
    of_shards = (_timings_file(file.parent) for file in sorted(night.glob(f"*/{MEASUREMENTS_FILE}")))
    return checksum("".join(map(file_checksum, of_shards)).encode())


def _timings_file(folder: Path) -> Path:
    """An application's measurements are always the same: none. A manifest has its databases' checksums."""
    of_kernels = [file for name in (KERNELS_FILE, MANIFEST_FILE) if (file := folder / name).exists()]
    return (
        of_kernels[0]
        if of_kernels and not any_has_rows([folder / MEASUREMENTS_FILE])
        else folder / MEASUREMENTS_FILE
    )
