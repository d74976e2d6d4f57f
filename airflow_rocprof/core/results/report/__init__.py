"""The report: one self-contained HTML page about one package."""

from airflow_rocprof.core.results.report.page import render_report

__all__ = ["render_report"]
