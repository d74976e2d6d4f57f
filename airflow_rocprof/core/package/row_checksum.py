"""A checksum of a profile's rows that does not depend on where in the file they lie.

Optiq adds tables and indexes to a file that it opens, and may vacuum it. SQLite moves stored records
without changing them, so we hash those, straight from the tables' pages: selecting the same rows through
Python takes ten times as long. The page format is frozen, and described in SQLite's "Database File Format".
"""

import hashlib
import operator
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from airflow_rocprof.core.rocpd.sqlite import quote, reading
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

_INTERIOR, _LEAF = 5, 13
_PROFILE = """
    SELECT name, sql, rootpage FROM sqlite_master
    WHERE type = 'table' AND name GLOB 'rocpd_*' OR type = 'view' AND name NOT GLOB 'roc_optiq_*'
    ORDER BY name
"""


def row_checksum(database: Path) -> str:
    """SHA-256 of the rocpd tables and the views of a sound database that has no journal to play back."""
    digest = hashlib.sha256()
    with reading(database) as connection, database.open("rb") as file:
        entries = connection.execute(_PROFILE).fetchall()
        pages = _Pages(database, file.fileno())
        for name, sql, root in entries:
            digest.update(sql.encode())
            if not root:  # A view
                continue
            if pages.read(root)[0] in (_INTERIOR, _LEAF):
                chunks = pages.cells(root)
            else:  # A table WITHOUT ROWID is stored as an index.
                chunks = (ascii(row).encode() for row in connection.execute(f"SELECT * FROM {quote(name)}"))
            try:
                for chunk in chunks:
                    digest.update(chunk)
            except (struct.error, IndexError, RecursionError):
                raise pages.damage(f"a page of {name} is malformed") from None
    return digest.hexdigest()


class _Pages:
    def __init__(self, database: Path, descriptor: int) -> None:
        self.database = database
        self.descriptor = descriptor
        size, reserved = struct.unpack(">H2xB", os.pread(descriptor, 5, 16))
        self.size: int = 65536 if size == 1 else size
        self.usable: int = self.size - reserved
        # A record that is too long for its page keeps between these many bytes there.
        self.least_local = (self.usable - 12) * 32 // 255 - 23
        self.most_local = self.usable - 35

    def damage(self, finding: str) -> InputError:
        return InputError(f"{location_of(self.database)} is damaged: {finding}.")

    def read(self, number: int) -> bytes:
        if number and (page := os.pread(self.descriptor, self.usable, (number - 1) * self.size)):
            return page
        raise self.damage(f"it has no page {number}")

    def cells(self, number: int) -> Iterator[bytes]:
        """The cells below a page in rowid order, each backwards. A leaf fills from its end towards its start,
        so most often one reversed slice is all of its cells."""
        page = self.read(number)
        kind, free_block, count, fragments = struct.unpack_from(">BHH2xB", page)
        if kind not in (_INTERIOR, _LEAF):
            raise self.damage(f"page {number} is no part of a table")
        starts = struct.unpack_from(f">{count}H", page, 12 if kind == _INTERIOR else 8)
        if kind == _INTERIOR:
            for at in (*starts, 8):
                yield from self.cells(int.from_bytes(page[at : at + 4]))
            return
        sizes = list(map(operator.sub, (self.usable, *starts), starts))
        if sizes and not free_block and not fragments and min(sizes) > 0 and max(sizes) < self.least_local:
            yield page[: starts[-1] - 1 : -1]
        else:
            yield from (self._cell(page, start)[::-1] for start in starts)

    def _cell(self, page: bytes, start: int) -> bytes:
        """One cell, with the part of its record that lies on overflow pages in place of the link to them."""
        length, rowid_at = _varint(page, start)
        _, record_at = _varint(page, rowid_at)
        if length <= self.most_local:
            return page[start : record_at + length]
        local = self.least_local + (length - self.least_local) % (self.usable - 4)
        if local > self.most_local:
            local = self.least_local
        end = record_at + local
        parts, link = [page[start:end]], page[end : end + 4]
        for left in range(length - local, 0, -(self.usable - 4)):
            overflow = self.read(int.from_bytes(link))
            parts.append(overflow[4 : 4 + left])
            link = overflow[:4]
        return b"".join(parts)


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """The number at a place, and the place after it."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | page[place] & 0x7F
        if page[place] < 0x80:
            return value, place + 1
    return value << 8 | page[at + 8], at + 9
