"""The report: one self-contained HTML page about one package."""

from pathlib import Path

from jinja2 import Environment, PackageLoader

from airflow_rocprof.core.results.manifest import Manifest


def render_report(package_folder: Path, manifest: Manifest) -> str:
    """The page. ``manifest.json`` need not be in the folder yet."""
    templates = Environment(loader=PackageLoader(__name__), autoescape=True)
    return templates.get_template("page.html").render(manifest=manifest)
