"""The choices that the command and the API share. Light, so that ``--help`` can import it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from cytowas.errors import InputError

Values = Literal["beta", "m", "percent"]
Scale = Literal["beta", "m"]
Method = Literal["auto", "houseman", "nnls", "rpc", "cbs"]
Correct: TypeAlias = str
"""The name of a module in ``association/corrections``."""
Select = Literal["auto", "anova", "minfi", "idol"]
Normalise = Literal["noob", "funnorm", "noob-bmiq", "raw", "illumina", "swan", "illumina-swan", "quantile"]
Detection = Literal["negative", "poobah"]
Export = Literal["metal", "catalog", "betas", "neighbours"]
RegionMethod = Literal["scan", "dmrff"]
PValues = Literal["auto", "limma", "ols", "sandwich"]
Memory: TypeAlias = str | int | None
"""A size such as ``"4G"``, or a number of bytes."""
Missing: TypeAlias = str | float | Iterable[str | float] | Mapping[str, Any] | None
"""Codes for missing values in a sample sheet: ``"-9,888"``, ``[-9, 888]``, or for one column ``{"bmi": 888}``."""
Scheduler: TypeAlias = Any
"""A Dask scheduler's address, a ``distributed.Client``, or ``None``."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ResourceOptions:
    """Where a verb runs. They never change its results."""

    threads: int | None = None
    memory: Memory = None
    scheduler: Scheduler = None


def is_auto(value: object) -> bool:
    """Whether an option that may also be a table, as ``panel`` may, is left at ``"auto"``."""
    return isinstance(value, str) and value == "auto"


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that the ``Literal`` type ``choices`` does not list."""
    if value not in get_args(choices):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(get_args(choices))}.")


def check_choices(name: str, values: str | Iterable[str], choices: Any) -> tuple[Any, ...]:
    """Several of the ``choices``, given as a list or separated by commas, without repeats."""
    listed = [value.strip() for value in values.split(",") if value.strip()] if isinstance(values, str) else values
    chosen = tuple(dict.fromkeys(listed))
    for value in chosen:
        check_choice(name, value, choices)
    return chosen


def check_count(name: str, value: int | None, least: int) -> None:
    """Refuse an optional count that is not a whole number of at least ``least``."""
    if value is not None and not (hasattr(value, "__index__") and value >= least):
        raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")
