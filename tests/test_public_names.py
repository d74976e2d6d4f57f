"""``public_names.txt`` lists what programs may rely on. Lines may be added, and never changed."""

import argparse
import dataclasses
import importlib
import inspect
from pathlib import Path

import msgspec

from airflow_rocprof import assets, cli
from airflow_rocprof.core import profilers, workloads
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.pipeline import benchmark_dag
from airflow_rocprof.triggers.rocpd_file import RocpdFileTrigger
from airflow_rocprof.triggers.slurm import SlurmJobTrigger
from airflow_rocprof.ui.links import TAB_ROUTE


def python_names():
    for package in ("operators", "sensors", "hooks", "pipeline"):
        module = importlib.import_module(f"airflow_rocprof.{package}")
        for name in module.__all__:
            value = getattr(module, name)
            for parameter in inspect.signature(
                value.__init__ if isinstance(value, type) else value
            ).parameters.values():
                if parameter.name not in ("self", "kwargs"):
                    bare = parameter.replace(annotation=parameter.empty)
                    by_place = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
                    templated = parameter.name in getattr(value, "template_fields", ())
                    yield f"{package}.{name} {bare}{' positional' * by_place}{' templated' * templated}"


def command_names():
    for command in cli.COMMANDS:
        cli.configure(command, parser := argparse.ArgumentParser(add_help=False))
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield from (f"command {command} {flag} {choice}".strip() for choice in action.choices or [""])


def plugged_in_names():
    for kind, package in (("workload", workloads), ("profiler", profilers)):
        for name, struct in package._BUILT_IN.items():
            yield f"{kind} {name}"
            options = () if name == "command" else msgspec.structs.fields(struct)  # Its argv is the command.
            yield from (f"{kind} {name} {option.name}" for option in options)


def airflow_names():
    from airflow_rocprof.ui.app import app

    yield from (f"setting {field.name}={field.default!r}" for field in dataclasses.fields(Settings))
    yield from (f"route {route.path}" for route in app.routes)
    yield from (f"task {task}" for task in benchmark_dag("names", "a.yaml", wait_args={}).task_ids)
    yield f"tab {TAB_ROUTE}"
    yield f"assets.PACKAGE_ASSET {assets.PACKAGE_ASSET.name}"
    # A deferred task's trigger is stored under this name, and must load after an upgrade.
    yield from (f"trigger {each.__module__}.{each.__name__}" for each in (RocpdFileTrigger, SlurmJobTrigger))


def test_the_public_names_are_those_on_the_list(monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__RETENTION_DAYS", "1")

    listed = Path(__file__).with_name("public_names.txt").read_text().splitlines()

    assert {*python_names(), *command_names(), *plugged_in_names(), *airflow_names()} == set(listed)
