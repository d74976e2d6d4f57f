import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT


def imported_names():
    for file in (ROOT / "airflow_rocprof").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_library_that_the_source_imports_is_declared():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonicalize_name(Requirement(line).name) for line in listed}
    providers = {name: set(map(canonicalize_name, found)) for name, found in packages_distributions().items()}
    # PyTorch is imported under the user's own interpreter.
    others = {name.partition(".")[0] for name in imported_names()} - {*sys.stdlib_module_names, "torch"}

    assert {name for name in others if not providers.get(name, set()) & declared} <= {
        "airflow",
        "airflow_rocprof",
    }
