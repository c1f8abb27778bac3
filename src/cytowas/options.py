"""The choices that the command and the API share. Light, so that ``--help`` can import it."""

from typing import Any, Literal, get_args

from cytowas.errors import InputError

Values = Literal["beta", "m", "percent"]
Scale = Literal["beta", "m"]
Method = Literal["auto", "houseman", "nnls", "rpc", "cbs"]
Correct = Literal["auto", "none", "reference", "latent"]
PValues = Literal["auto", "limma"]


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that the ``Literal`` type ``choices`` does not list."""
    if value not in get_args(choices):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(get_args(choices))}.")


def check_count(name: str, value: int | None, least: int) -> None:
    """Refuse an optional count that is not a whole number of at least ``least``."""
    if value is not None and not (hasattr(value, "__index__") and value >= least):
        raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")
