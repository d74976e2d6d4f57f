"""The report: one self-contained HTML page about one package."""

from airflow_rocprof.core.report.page import origin_of, render_report

__all__ = ["origin_of", "render_report"]
