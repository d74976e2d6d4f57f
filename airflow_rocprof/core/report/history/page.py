"""The history as one self-contained page. Its script draws only what is looked at, so any size opens fast."""

from typing import Any

from airflow_rocprof.core.report.history.overall import overall_times
from airflow_rocprof.core.report.history.steps import find_steps
from airflow_rocprof.core.report.history.trends import TrendNight, Trends
from airflow_rocprof.core.report.names import short_subjects
from airflow_rocprof.core.report.templating import render
from airflow_rocprof.core.util.printable import printable_line

_LETTERS = {
    "regressed": "r",
    "improved": "i",
    "unchanged": "u",
    "noisy": "o",
    "new": "n",
    "missing": "m",
    "vanished": "v",
}
_NO_VERDICT = "-"
_LONGEST_KERNEL_NAME = 120


def render_history(trends: Trends) -> str:
    data = {
        "nights": [_night(night) for night in trends.nights],
        "overall": [
            {"name": printable_line(str(setup)), "times": ",".join(_rounded(ns, 6) for ns in times)}
            for setup, times in overall_times(trends).items()
        ],
        "subjects": _subjects(trends),
        "steps": [(step.night, step.subject, round(step.change, 4)) for step in find_steps(trends)],
        "verdicts": {letter: verdict for verdict, letter in _LETTERS.items()},
    }
    dates = [night.label.time for night in trends.nights if night.label.time]
    on_cpu = any(series.setup.device_model.startswith("CPU") for series in trends.subjects)
    shapes = len({series.shape for series in trends.subjects})
    noun = trends.of.removesuffix("s")
    return render(
        "history.html", noun=noun, trends=trends, data=data, dates=dates, on_cpu=on_cpu, shapes=shapes
    )


def _night(night: TrendNight) -> dict[str, Any]:
    label = night.label
    return {
        "name": printable_line(label.name),
        "day": f"{label.time:%Y-%m-%d}" if label.time else "",
        "build": printable_line(label.build),
        "labels": [printable_line(f"{name}={value}") for name, value in label.labels.items()],
        "accepted": night.accepted,
        "missing": sum(point.ns is None and point.verdict != "vanished" for point in night.points),
    }


def _subjects(trends: Trends) -> list[dict[str, str]]:
    """Times and verdicts are one text each, which the script takes apart when it shows the subject."""
    times = [[""] * len(trends.nights) for _ in trends.subjects]
    verdicts = [[_NO_VERDICT] * len(trends.nights) for _ in trends.subjects]
    for place, night in enumerate(trends.nights):
        for point in night.points:
            times[point.subject][place] = _rounded(point.ns)
            verdicts[point.subject][place] = _LETTERS.get(point.verdict or "", _NO_VERDICT)
    kernels = short_subjects(
        (each.shape for each in trends.subjects if each.shape.launch), _LONGEST_KERNEL_NAME
    )
    return [
        {
            "name": printable_line(kernels.get(series.shape) or str(series.shape)),
            "setup": printable_line(str(series.setup)),
            "times": ",".join(its_times),
            "verdicts": "".join(its_verdicts),
        }
        for series, its_times, its_verdicts in zip(trends.subjects, times, verdicts, strict=True)
    ]


def _rounded(ns: float | None, digits: int = 4) -> str:
    return f"{ns:.{digits}g}".replace("e+0", "e") if ns else ""
