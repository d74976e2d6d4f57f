"""Any application in place of a benchmark: its commands are the shards, and its kernels the subjects."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.definitions.template import literal  # Airflow 3.1 has it only here.

Commands = Sequence[str] | Mapping[str, Sequence[str]]


class Application:
    """Takes the place of ``benchmark`` in any of the pipeline's factories.

    :param commands: A program and its arguments, or several of these by name. Each runs on a device of its
        own, and its kernels are judged apart from those of the others. (templated)
    """

    def __init__(self, commands: Commands) -> None:
        for name in commands if isinstance(commands, Mapping) else ():
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"A command's name takes letters, digits, '_', '.' and '-', not {name!r}.")
        self.commands = dict(commands) if isinstance(commands, Mapping) else {"": commands}
        if not self.commands or any(isinstance(each, str) or not each for each in self.commands.values()):
            raise ValueError("A command is a list of a program and its arguments. No shell reads it.")


class CommandsOperator(BaseOperator):
    """Return ``GpuProfileOperator``'s arguments for each command, rendered once for ``check`` and for it."""

    template_fields: Sequence[str] = ("commands",)

    def __init__(self, *, commands: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.commands = commands

    def execute(self, context: Context) -> list[dict[str, Any]]:
        return [
            {"command": [str(word) for word in command], "command_name": name}
            for name, command in self.commands.items()
        ]


def not_rendered_again(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Airflow renders the lists that ``expand_kwargs`` gets, and would run a param's text as a template."""
    return {**arguments, "command": [literal(word) for word in arguments["command"]]}
