"""The templates of all pages, with the filters that they share."""

import shlex
from functools import cache

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from airflow_rocprof.core.model.shard_result import LOG_FILE
from airflow_rocprof.core.report import text
from airflow_rocprof.core.util.terminal import count_of, printable, some


def render(template: str, /, **values: object) -> Markup:
    """Fill in a file of ``templates/``. Every value that is not ``Markup`` stays text."""
    return Markup(_templates().get_template(template).render(values))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "builtins": msgspec.to_builtins,
        "change": text.change,
        "count_of": count_of,
        "moment": text.moment,
        "nanoseconds": text.nanoseconds,
        "number": text.number,
        "percent": text.percent,
        "seconds": text.seconds,
        "shell_words": shlex.join,
        "some": some,
    }
    templates.globals |= {"log_file": LOG_FILE, "short_names": text.short_names}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
