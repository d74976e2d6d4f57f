"""Gives an operator the options that ``core`` declares, as arguments of its own."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from airflow.sdk import BaseOperator

from airflow_rocprof.core.util.options import options_of

T = TypeVar("T")
Init = Callable[..., None]

ONLY_FOR_NIGHTS = ("window", "strict")
"""The ``Criteria`` that mean nothing to a task that measures two builds."""


def with_options(kind: type, without: Collection[str] = ()) -> Callable[[Init], Init]:
    """Decorate an operator's ``__init__``. Each option of ``kind`` becomes an argument and an attribute.

    They are part of its signature, which is where ``partial``, ``default_args`` and ``help`` look.
    """
    options = [option for option in options_of(kind) if option.name not in without]

    def decorate(init: Init) -> Init:
        @functools.wraps(init)
        def with_attributes(self: BaseOperator, **kwargs: Any) -> None:
            values = {option.name: kwargs.pop(option.name, option.default) for option in options}
            vars(self).update(values)
            init(self, **kwargs)

        *own, others = inspect.signature(init).parameters.values()
        added = (
            inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for option in options
        )
        with_attributes.__signature__ = inspect.Signature([*own, *added, others])  # type: ignore[attr-defined]
        lines = (f":param {each.name}: {each.help}{' (templated)' * each.templated}" for each in options)
        with_attributes.__doc__ = "\n".join(filter(None, (init.__doc__, *lines)))
        return with_attributes

    return decorate


def templated_options(kind: type) -> list[str]:
    return [option.name for option in options_of(kind) if option.templated]


def given_options(operator: BaseOperator, kind: type) -> dict[str, Any]:
    """The operator's values of the options of ``kind``, as its keyword arguments."""
    values = ((each, getattr(operator, each.name, each.default)) for each in options_of(kind))
    return {option.name: value for option, value in values if value is not None or not option.repeats}


def read_options(operator: BaseOperator, kind: type[T], **others: Any) -> T:
    """A ``kind`` of the operator's values, and of the fields that the task fills in itself."""
    return kind(**given_options(operator, kind) | others)
