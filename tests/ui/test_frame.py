"""The frame's script, in Chromium, under a page that stands for Airflow's UI."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from urllib.parse import urlsplit

from playwright.sync_api import expect

from airflow_rocprof.ui.responses import own_page, stored_page
from tests.core.report.nights import write_a_b, write_package

pytest_plugins = ["tests.browser"]

_DARK, _LIGHT = "rgb(13, 20, 32)", "rgb(255, 255, 255)"
_AIRFLOW = """<html style="color-scheme: dark">
<iframe src="/tab" sandbox="allow-scripts allow-same-origin" width="100%" height="800"></iframe>"""


@dataclass
class Run:
    going: bool = True
    package: SimpleNamespace | None = None
    report: bytes = b""
    causes: dict = field(default_factory=dict)
    outages: int = 0

    def answer(self, route):
        path = urlsplit(route.request.url).path
        if path == "/":
            return route.fulfill(body=_AIRFLOW, content_type="text/html")
        if self.outages:
            self.outages -= 1
            return route.abort()
        if path == "/report":
            response = stored_page("report", "", lambda: self.report)
        else:
            progress = SimpleNamespace(
                state="running" if self.going else "failed", tasks=9, ended=2, running=["profile[0]"]
            )
            values = {"packages": [], "shown": self.package, "causes": self.causes, "run_id": "run"}
            response = own_page("run.html", progress=progress, accepted=[], **values)
        return route.fulfill(body=response.body, headers=dict(response.headers))


def test_the_frame_follows_the_run_through_an_outage_and_hands_on_the_theme(page, tmp_path):
    run = Run(report=write_package(tmp_path).read_bytes())
    page.route("**/*", run.answer)
    page.add_init_script("{ const wait = setTimeout; setTimeout = (call, ms) => wait(call, ms / 10); }")
    page.goto("http://localhost/")
    tab = page.frame_locator("iframe").locator("body")
    report = page.frame_locator("iframe").frame_locator("iframe").locator("body")
    expect(tab).to_contain_text("2 of 9 tasks have ended. Running now: profile[0].")

    run.outages, run.package = 1, SimpleNamespace(task="package", written_at="now")
    expect(report).to_have_css("background-color", _DARK)
    report.evaluate("body => body.dataset.read = 'so far'")

    run.going, run.causes = False, {"The disk is full.\nFix: make room.": ["retention"]}
    expect(tab).to_contain_text("retention failed")
    assert tab.locator("#going").count() == 0
    expect(report).to_have_attribute("data-read", "so far")

    page.evaluate("document.documentElement.style.colorScheme = 'light'")
    for body in (tab, report):
        expect(body).to_have_css("background-color", _LIGHT)

    # The run is cleared after its end.
    run.report, run.package.written_at = write_package(tmp_path, name="mended").read_bytes(), "later"
    expect(report.locator("h1")).to_have_text("mended")


def test_the_csv_is_saved_though_the_tab_may_not_download(page, tmp_path):
    """Up to Airflow 3.3.0, the tab's sandbox is the one above."""
    run = Run(False, SimpleNamespace(task="package", written_at="now"), write_a_b(tmp_path).read_bytes())
    page.route("http://localhost/**", run.answer)
    page.goto("http://localhost/")
    report = page.frame_locator("iframe").frame_locator("iframe")
    expect(report.locator("body")).to_have_css("background-color", _DARK)

    with page.expect_download() as download:
        report.locator("#download").click()

    assert download.value.suggested_filename == "shapes.csv"
    assert download.value.path().read_text(encoding="utf-8-sig").splitlines()[1].startswith('"regressed",20,')
