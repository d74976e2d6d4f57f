"""A real Chromium for the tests. A module gets the fixtures by ``pytest_plugins = ["tests.browser"]``."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_PATIENCE_MS = 90_000

expect.set_options(timeout=_PATIENCE_MS)


# Playwright keeps an event loop running in this thread, which must not stay for other modules' tests.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        reason = "there is no chromium on PATH"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def page(browser):
    """A tab with no cookies. An error in a script fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1500, "height": 900}, locale="en-US") as context:
        context.set_default_timeout(_PATIENCE_MS)
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error.message))
        yield tab
    assert not errors
