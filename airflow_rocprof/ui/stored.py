"""What the tabs read from the results: pages that workers wrote, and what was accepted since."""

import logging
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX, REPORT_FILE
from airflow_rocprof.core.runs.layout import HISTORY_PAGE
from airflow_rocprof.core.runs.markers import ACCEPTED_SUFFIX, Acceptance, acceptance_of
from airflow_rocprof.core.runs.run import read_source
from airflow_rocprof.core.runs.sources import source_at
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import join, name_of
from airflow_rocprof.storage.objects import exists, list_names, open_store
from airflow_rocprof.storage.task import load_settings
from airflow_rocprof.storage.workspace import Workspace

log = logging.getLogger(__name__)

_LARGEST_FILE_MB = 100
_GONE = "The package was removed, or lies where the API server cannot see it."


def read_report(package: str) -> bytes:
    return _read_file(join(package, REPORT_FILE), _GONE)


def read_night(folder: str, name: str) -> bytes:
    """The report of one of a folder's packages. The name comes from a request, so it must be listed there."""
    if not name.endswith(PACKAGE_SUFFIX) or name not in list_names(folder):
        raise InputError(f"{folder} has no package {name}. {_GONE}")
    return read_report(join(folder, name))


def read_history(folder: str) -> bytes:
    advice = f"To write it, run: airflow-rocprof history FOLDER --out FOLDER/{HISTORY_PAGE}"
    return _read_file(join(folder, HISTORY_PAGE), advice)


def lacks_history(folder: str) -> bool:
    """False during an outage too, which reading the page then reports."""
    try:
        return not exists(join(folder, HISTORY_PAGE))
    except Exception:  # Each store and each kind of connection has errors of its own.
        return False


def _read_file(location: str, advice_if_absent: str = "") -> bytes:
    store, key = open_store(location)
    # A store's listings are cached, and this process outlives many versions of a page.
    store.invalidate_cache()
    try:
        file = store.info(key)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{location} does not exist. {advice_if_absent}") from None
    # A link could lead to any file of the API server.
    if file["type"] != "file" or file.get("islink") or file["size"] > _LARGEST_FILE_MB * 10**6:
        raise InputError(f"{location} is not a plain file of at most {_LARGEST_FILE_MB} MB.")
    content: bytes = store.cat_file(key)
    return content


@dataclass(frozen=True)
class Accepted:
    """An accepted night. Its report was written before that, so the tab must show it."""

    night: str
    acceptance: Acceptance
    is_settled: bool
    """Whether nothing that got slower is left to accept."""

    def names(self, stored: list[str]) -> list[str]:
        """A marker has the types' codes, and people read their names."""
        names = {subject.coded(): str(subject) for subject in self.acceptance.subjects or ()}
        return [names.get(text, text) for text in stored]


def find_accepted(package: str) -> Accepted | None:
    """None unless the package has a marker that the next night's judge will honour."""
    try:
        marker = _read_file(package + ACCEPTED_SUFFIX)
        return _accepted(package, marker, _modified(join(package, REPORT_FILE)))
    except (InputError, FileNotFoundError):
        return None
    except Exception:
        log.exception("Cannot read whether %s is accepted", package)
        return None


def accepted_since_history(folder: str) -> list[Accepted]:
    """The nights that were accepted after the history's page was written."""
    try:
        written = _modified(join(folder, HISTORY_PAGE))
        markers = [join(folder, name) for name in list_names(folder) if name.endswith(ACCEPTED_SUFFIX)]
        packages = [each.removesuffix(ACCEPTED_SUFFIX) for each in markers if _modified(each) >= written]
    except Exception:
        log.exception("Cannot read what is accepted in %s", folder)
        return []
    return list(filter(None, map(find_accepted, packages)))


def _modified(location: str) -> float:
    store, key = open_store(location)
    store.invalidate_cache()
    return float(store.modified(key).timestamp())


@lru_cache(maxsize=64)
def _accepted(package: str, *version: object) -> Accepted | None:
    """An open tab asks every few seconds, so the package is read once for each ``version`` of its files."""
    with tempfile.TemporaryDirectory() as scratch:
        source = source_at(Workspace(load_settings(), Path(scratch)), package)
        if not (acceptance := acceptance_of(source.fetch())):
            return None
        comparison = read_source(source).comparison
    verdicts = comparison.verdicts if comparison else []
    slower = [entry.subject for entry in verdicts if entry.fails]
    is_settled = acceptance.subjects is None or (bool(slower) and all(map(acceptance.covers, slower)))
    return Accepted(name_of(package), acceptance, is_settled)
