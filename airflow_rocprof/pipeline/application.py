"""Any application in place of a benchmark: its commands are the shards, and its kernels the subjects."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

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
    """Return ``GpuProfileOperator``'s arguments for each command. Airflow renders no mapped argument."""

    template_fields: Sequence[str] = ("commands",)

    def __init__(self, *, commands: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.commands = commands

    def execute(self, context: Context) -> list[dict[str, Any]]:
        return [
            {"command": [str(word) for word in command], "command_name": name}
            for name, command in self.commands.items()
        ]
