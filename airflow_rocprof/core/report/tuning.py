"""The report's answer for a tuning: the gain, the line that deploys the file, and each shape."""

from markupsafe import Markup

from airflow_rocprof.core.model.tuning import OVERRIDE_VARIABLE, TUNING_FILE, Tuning
from airflow_rocprof.core.report.templating import render

_LISTED = 2000


def tuning_section(tuning: Tuning, package_name: str) -> Markup:
    section = render(
        "tuning.html",
        tuning=tuning,
        variable=OVERRIDE_VARIABLE,
        path=f"{package_name}/{TUNING_FILE}",
        shapes=tuning.shapes[:_LISTED],
        unlisted=len(tuning.shapes[_LISTED:]),
    )
    return Markup(section)
