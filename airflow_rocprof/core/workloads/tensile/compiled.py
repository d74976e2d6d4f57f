"""A compiled group: Tensile's output folder, and the calls of the client that Tensile would have made."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Self

import msgspec

DATA_FOLDER = "2_BenchmarkData"

_RECORD = "compiled.json"
_OF_ONE_PROBLEM = re.compile(r"[\w-]+-(strides|zero-pads)=")


class CompiledGroup(msgspec.Struct, frozen=True):
    origin: str
    """Where the folder was when Tensile wrote the client's parameters, which name it."""
    sizes: str
    """Digest of the sizes that those parameters list."""
    calls: list[list[str]]
    """The client's arguments, which start with ``--config-file`` and its path."""
    stem: str
    """Of the results in the data folder."""

    @classmethod
    def note(cls, output: Path, sizes: str) -> Self | None:
        """Record what Tensile has just left. None if it never got as far as its client."""
        notes, tables = sorted(output.rglob("*.call")), sorted((output / DATA_FOLDER).glob("*.csv"))
        if not notes or not tables:
            return None
        compiled = cls(str(output), sizes, [note.read_text().splitlines() for note in notes], tables[0].stem)
        for note in notes:
            note.unlink()
        (output / _RECORD).write_bytes(msgspec.json.encode(compiled))
        return compiled

    @classmethod
    def read(cls, output: Path) -> Self | None:
        record = output / _RECORD
        return msgspec.json.decode(record.read_bytes(), type=cls) if record.exists() else None

    @staticmethod
    def forget(output: Path) -> None:
        (output / _RECORD).unlink()

    def parameters(self, call: list[str], output: Path) -> list[str]:
        """The lines of a call's config file, for the folder at its present place."""
        file = Path(call[1].replace(self.origin, str(output)))
        # The path leads through a folder that may have been empty, and so be gone.
        return file.resolve().read_text().replace(self.origin, str(output)).splitlines()


def only_sizes(parameters: list[str], sizes: Collection[tuple[int, ...]]) -> list[str]:
    """The client's parameters without the other problems. Strides follow the size that they belong to."""
    wanted = {f"problem-size={','.join(map(str, size))}" for size in sizes}
    kept, keeping = [], True
    for line in parameters:
        if line.startswith("problem-size="):
            keeping = line in wanted
        elif not _OF_ONE_PROBLEM.match(line):
            keeping = True
        if keeping:
            kept.append(line)
    return kept
