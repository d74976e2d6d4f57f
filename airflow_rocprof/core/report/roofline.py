"""The report's section on what is worth tuning."""

from collections import defaultdict

from markupsafe import Markup

from airflow_rocprof.core.ranking.rank import Ranking
from airflow_rocprof.core.report.templating import render

_LISTED_SHAPES = 8
_MOST_PLOTS = 4
_MOST_POINTS = 600


def roofline_section(ranking: Ranking) -> Markup:
    """The first shapes of a ranking, and a plot for each device whose peaks are known."""
    if not ranking.shapes:
        return Markup()
    listed = ranking.shapes[:_LISTED_SHAPES]
    by_device = defaultdict(list)
    for entry in ranking.shapes:
        if entry.roof and entry.demand.flops and entry.demand.bytes:
            by_device[entry.timing.device_model].append(entry)
    plots = []
    for model, shapes in list(by_device.items())[:_MOST_PLOTS]:
        from airflow_rocprof.core.report.roofline_plot import roofline_plot

        plots.append(roofline_plot(shapes[:_MOST_POINTS], ranking.peaks[model], numbered=listed))
    is_cut = any(len(shapes) > _MOST_POINTS for shapes in by_device.values())
    values = {"ranking": ranking, "listed": listed, "plots": plots, "cut_at": _MOST_POINTS if is_cut else 0}
    return Markup(render("roofline.html", **values))
