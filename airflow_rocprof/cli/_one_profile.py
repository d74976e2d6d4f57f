"""The INI file of one-profile, which ``profile -C`` reads."""

import configparser
from pathlib import Path

from airflow_rocprof.core.util.errors import InputError

_SECTION = "one-profile"


class _CaseSensitiveParser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def read_config(file: Path, chosen_backend: str | None) -> tuple[str, list[str]]:
    """The backend, of which a chosen one beats the file's, and the words of the file's command for it."""
    parser = _CaseSensitiveParser()
    try:
        parser.read_string(file.read_text(encoding="utf-8-sig"), source=str(file))
        if _SECTION not in parser:
            raise InputError(f"{file} has no [{_SECTION}] section.")
        section = parser[_SECTION]
        backend, key = _backend_and_key(section, chosen_backend, file)
        return backend, section.get(key, "").split()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from error
    except (configparser.Error, UnicodeError) as error:
        raise InputError(f"{file} cannot be read as an INI file: {' '.join(str(error).split())}") from error


def _backend_and_key(section: configparser.SectionProxy, chosen: str | None, file: Path) -> tuple[str, str]:
    if "backends" not in section:
        if backend := chosen or section.get("backend"):
            return backend, "command"
        raise InputError(f"{file} names no backend. Add backend=NAME under [{_SECTION}], or give -b NAME.")
    if "backend" in section:
        raise InputError(f"{file} has both backend= and backends=. Keep one.")
    offered = [name.strip() for name in section["backends"].split(",")]
    backend = chosen or (offered[0] if len(offered) == 1 else None)
    if backend not in offered:
        raise InputError(f"{file} has the backends {', '.join(offered)}. Choose one of them with -b.")
    return backend, backend
