"""Makes a Click command of an annotated function.

Typer does the same, but loads Pydantic for it, which is a fifth of the time of a small ``deconvolve``.
"""

from collections import Counter
from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from cytowas.errors import InputError


class Option:
    """In ``Annotated``, describes a parameter's option. Its flag is by default the parameter's name."""

    def __init__(self, *flags: str, min: int | None = None, **settings: Any) -> None:
        self.flags, self.min, self.settings = flags, min, settings


class Argument(Option):
    """The same for a positional argument."""


class Group(click.Group):
    """Commands made of functions, and listed in the order that they were added."""

    def add(self, function: Callable[..., None], name: str | None = None) -> None:
        """The function's docstring is the help. It is given the context if it has a parameter of that name."""
        parameters = signature(function).parameters
        options = [_in_click(parameter) for parameter in parameters.values() if parameter.name != "context"]
        callback = click.pass_context(function) if "context" in parameters else function
        self.add_command(_Command(name or function.__name__, callback=callback, params=options, help=function.__doc__))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Command(click.Command):
    """Refuses a second value for an option that takes one. The parser would keep the last, in silence."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for option, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                several = ", with several values separated by commas" if "," in (option.metavar or "") else ""
                raise InputError(f"{option.opts[0]} is given {times} times. Give it once{several}.")
        return super().parse_args(ctx, args)


def _in_click(parameter: Parameter) -> click.Parameter:
    kind, described = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    if several := get_origin(kind) is list:
        (kind,) = get_args(kind)
    settings = {"required": True} if parameter.default is Parameter.empty else {"default": parameter.default}
    settings |= {"type": _value_type(kind, described.min), **described.settings}
    if isinstance(described, Argument):
        return click.Argument([parameter.name], nargs=-1 if several else 1, **settings)
    word = parameter.name.replace("_", "-")
    flags = described.flags or [f"--{word}/--no-{word}" if kind is bool else f"--{word}"]
    settings |= {"is_flag": True} if kind is bool else {"multiple": several}
    return click.Option([parameter.name, *flags], **{"show_default": parameter.default != "", **settings})


def _value_type(kind: Any, least: int | None) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if kind is Path:
        return click.Path(path_type=Path)
    return kind if least is None else click.IntRange(least)
