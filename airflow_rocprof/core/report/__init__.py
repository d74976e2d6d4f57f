"""The report: one self-contained HTML page about one package."""

from airflow_rocprof.core.report.page import failed_tasks_of, origin_of, render_report

__all__ = ["failed_tasks_of", "origin_of", "render_report"]
