"""``NAME.rpdb.accepted``: the marker beside a package that makes its timings the new normal."""

import codecs
import re
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from airflow_rocprof.core.model.datatypes import type_code
from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.model.measurements import KERNELS_FILE, MEASUREMENTS_FILE
from airflow_rocprof.core.model.subjects import Kernel, Shape, Subject
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.documents import Document, convert_stored, read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import checksum, file_checksum

ACCEPTED_SUFFIX = ".accepted"
_SHAPE_TEXT = re.compile(r"(\S+) ([NT])([NT]) m=(\d+) n=(\d+) batch=(\d+) k=(\d+)(?: \[(.*)\])?")
_KERNEL_TEXT = re.compile(r"(.*) grid=(\S+) workgroup=(\S+)(?: command=(.*))?", re.DOTALL)


class AcceptanceRecord(msgspec.Struct, kw_only=True):
    """One use of ``accept``."""

    accepted_at: datetime | None = None
    accepted_by: str = ""
    reason: str = ""
    shapes: list[str] = []
    """The subjects as text. Empty for the whole night."""


class Acceptance(Document, kw_only=True):
    format_version: int = 1
    accepted_at: datetime | None = None
    accepted_by: str = ""
    """Both of the last decision."""
    reason: str = ""
    """Those of all decisions."""
    subjects: list[Subject] | None = None
    """None if the whole night is accepted."""
    timings_checksum: str = ""
    """Of the measurements that were accepted. A marker without it holds for any."""
    decisions: list[AcceptanceRecord] = []
    """Oldest first. Earlier releases wrote none."""

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        acceptance = convert_stored(fields, cls)
        if acceptance.subjects is None and (texts := msgspec.convert(fields.get("shapes", []), list[str])):
            acceptance.subjects = list(filter(None, map(_parse_subject, texts)))
        if acceptance.subjects is None:
            # Damage must not make a marker of some shapes one of the whole night.
            if unknown := sorted(fields.keys() - {*cls.__struct_fields__, "shapes"}):
                raise msgspec.ValidationError(f"it has the unknown field {unknown[0]!r}")
            if acceptance.decisions and all(decision.shapes for decision in acceptance.decisions):
                raise msgspec.ValidationError("it has lost its subjects")
        return acceptance

    def stored(self) -> object:
        """Markers without ``subjects`` have only the texts in ``shapes``, which are still written."""
        subjects = self.subjects and [subject.stored() for subject in self.subjects]
        texts = [subject.coded() for subject in self.subjects or ()]
        return msgspec.structs.asdict(self) | {"subjects": subjects, "shapes": texts}

    def all_decisions(self) -> list[AcceptanceRecord]:
        texts = [subject.coded() for subject in self.subjects or ()]
        only = AcceptanceRecord(
            accepted_at=self.accepted_at, accepted_by=self.accepted_by, reason=self.reason, shapes=texts
        )
        return self.decisions or [only]

    def covers(self, subject: Subject) -> bool:
        return self.subjects is None or subject in self.subjects


def _parse_subject(text: str) -> Subject | None:
    if shape := _SHAPE_TEXT.fullmatch(text):
        code, a, b, *sizes, key = shape.groups("")
        m, n, batch, k = map(int, sizes)
        return Shape(type_code(code), "NT".index(a), "NT".index(b), m, n, batch, k, key)
    return Kernel(*kernel.groups("")) if (kernel := _KERNEL_TEXT.fullmatch(text)) else None


def marker_of(package: Path) -> Path:
    """A link such as ``latest.rpdb`` has the marker of the package that it points to."""
    package = package.resolve()
    return package.with_name(package.name + ACCEPTED_SUFFIX)


def read_marker(marker: Path) -> Acceptance | None:
    if not marker.exists():
        return None
    is_empty = marker.is_file() and not marker.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    return Acceptance() if is_empty else read_document(Acceptance, marker)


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
