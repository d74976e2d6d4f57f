"""The two kinds of pages that the tabs serve: our own, and those that workers wrote."""

import logging
import secrets
from collections.abc import Callable
from http import HTTPStatus

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_rocprof.core.report import text
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.terminal import printable, some

log = logging.getLogger(__name__)

_COMMON_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)
# The sandbox gives a stored page an origin of its own, far from the user's session.
_STORED_PAGE_POLICY = (
    f"{_COMMON_POLICY}; sandbox allow-scripts allow-downloads; script-src 'unsafe-inline'; img-src data:"
)

_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_templates.filters |= {"moment": text.moment, "printable": printable, "some": some}


def stored_page(kind: str, location: str, read: Callable[[], bytes]) -> HTMLResponse:
    """A report or a history in its sandbox, or else why it cannot be shown."""
    try:
        return _response(read(), _STORED_PAGE_POLICY)
    except InputError as error:
        return notice(f"The {kind} is not there", str(error), HTTPStatus.NOT_FOUND)
    except Exception:  # Each store and each kind of connection has errors of its own.
        log.exception("Cannot read the %s of %s", kind, location)
        cause = f"The API server cannot read {location}. Its log has the cause."
        return notice(f"The {kind} cannot be read", cause, HTTPStatus.BAD_GATEWAY)


def notice(title: str, text: str, status: HTTPStatus = HTTPStatus.OK) -> HTMLResponse:
    return own_page("notice.html", status, title=title, text=text)


def own_page(template: str, status: HTTPStatus = HTTPStatus.OK, **values: object) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    policy = f"{_COMMON_POLICY}; frame-src 'self'; connect-src 'self'; script-src 'nonce-{nonce}'"
    return _response(_templates.get_template(template).render(values, nonce=nonce), policy, status)


def _response(content: str | bytes, policy: str, status: HTTPStatus = HTTPStatus.OK) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
    }
    return HTMLResponse(content, status, headers)
