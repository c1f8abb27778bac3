"""Reads a plan, and refuses all that can be refused without the data.

Its keys are the fields of the options' dataclasses, so a new option of ``ewas`` is one of plans too.
"""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from difflib import get_close_matches
from inspect import signature
from pathlib import Path
from typing import Any, TypeAlias, get_args

from cytowas.association.inputs import Request
from cytowas.association.options import AnalysisOptions, DataOptions
from cytowas.association.plans.formulas import has_exposure
from cytowas.association.plans.layout import ShareLayout
from cytowas.errors import InputError, listing
from cytowas.io import as_path
from cytowas.option_names import in_command, known_keywords
from cytowas.options import ResourceOptions

PlanSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""A TOML file, or its content as a dictionary."""
_DATA, _ANALYSIS, _SHARE, _RESOURCES = (
    {field.name: field.type for field in fields(options)}
    for options in (DataOptions, AnalysisOptions, ShareLayout, ResourceOptions)
)
_LISTS = ("exposures", "strata")
_SPELLINGS = {"set": "settings", "formula": "model"}
_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


@dataclass(frozen=True, eq=False)
class Model:
    """One of a plan's models, with ``exposure`` still standing for each exposure."""

    name: str
    request: Request
    keys: Mapping[str, Any]
    """The options that the plan gives it."""
    exposures: tuple[str, ...]
    strata: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """The inputs, the models, and the form of the files to share."""

    data: DataOptions
    models: tuple[Model, ...]
    layout: ShareLayout


def read_plan(source: PlanSource) -> Plan:
    """Read a plan. One error lists the mistakes of all its models."""
    table, folder = (
        (source, Path()) if isinstance(source, Mapping) else (_load(as_path(source)), as_path(source).parent)
    )
    if "models" not in table or not isinstance(table["models"], Mapping) or not table["models"]:
        raise InputError('The plan has no model. Add one under a heading such as [models.crude], with model = "~ bmi".')
    top = _checked(table, _DATA | _ANALYSIS | dict.fromkeys([*_LISTS, "models", "share"]), "The plan", folder)
    if "betas" not in top:
        raise InputError(
            'The plan must name its methylation values above the first heading, as in betas = "betas.zarr".'
        )
    with naming_keys():
        data = DataOptions(**{key: top.pop(key) for key in _DATA if key in top})
    layout = ShareLayout(**_checked(top.pop("share", {}), _SHARE, "[share]", folder))
    models, mistakes = [], {}
    for name, own in top.pop("models").items():
        try:
            with naming_keys():
                models.append(_model(str(name), top | _checked(own, _ANALYSIS | dict.fromkeys(_LISTS), "It", folder)))
        except InputError as error:
            mistakes[name] = str(error)
    refuse(mistakes)
    if top.get("exposures") and not any(has_exposure(model.request.options.model) for model in models):
        raise InputError('The plan lists exposures, but no model has the word exposure, as "~ exposure + age" does.')
    return Plan(data, tuple(models), layout)


def refuse(mistakes: Mapping[str, str]) -> None:
    """Stop the plan if any model has a mistake, naming each mistake once."""
    lines = [
        f"In [models.{'], [models.'.join(name for name in mistakes if mistakes[name] == text)}]: {text}"
        for text in dict.fromkeys(mistakes.values())
    ]
    if lines:
        raise InputError("\n".join(["The plan was not run.", *lines]))


@contextmanager
def naming_keys() -> Iterator[None]:
    """Inside the block, messages name options as a plan does: ``p_values=``, and not ``--p-values``."""
    token = in_command.set(False)
    try:
        with known_keywords({**signature(DataOptions).parameters, **signature(AnalysisOptions).parameters}):
            yield
    finally:
        in_command.reset(token)


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The plan {path} is not a file.")
    saved = path.read_bytes()
    try:
        return tomllib.loads(saved.decode("utf-16" if saved[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"The plan {path} is not UTF-8 text. Save it as that.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The plan {path} is not valid TOML: {error}. Put text in straight quotes, write true and false in lower "
            "case, and put a path with backslashes in 'single quotes'."
        ) from error


def _checked(table: object, types: Mapping[str, Any], place: str, folder: Path) -> dict[str, Any]:
    """The table's values under their options' names, with its paths taken from the plan's ``folder``."""
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a table of keys and values under a heading of its own, not {table!r}.")
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = _SPELLINGS.get(written, str(written).replace("-", "_"))
        if key not in types:
            raise InputError(f"{place} has the key {written}, {_remedy(key, types)}")
        if key in values:
            raise InputError(f"{place} gives {key} twice. Keep one.")
        _check_type(key, value, types[key])
        is_path = isinstance(value, str) and "Source" in str(types[key]) and value != "auto"
        # A panel or an array may be named instead.
        if is_path and (os.path.exists(path := folder / as_path(value)) or path.suffix):  # noqa: PTH110
            value = str(path.absolute())
            if key not in _DATA and not path.exists():
                raise InputError(f"{key} is {value}, which does not exist. Paths start from the plan's folder.")
        values[key] = value
    return values


def _remedy(key: str, known: Mapping[str, Any]) -> str:
    if key in _RESOURCES:
        return f"which belongs to the run. Give it to the command, as --{key}."
    if key in _DATA:
        return "which a plan gives once, above its first heading."
    close = get_close_matches(key, list(known), 1)
    return f"which is not known. Did you mean {close[0]}?" if close else f"which is not one of {listing(known, 99)}."


def _check_type(key: str, value: object, annotation: Any) -> None:
    """Refuse ``robust = "no"`` and the like, which Python would take for something else."""
    kinds = [kind for kind in get_args(annotation) or [annotation] if kind is not type(None)]
    if kinds and all(kind in _PLAIN for kind in kinds):
        if value is not None and type(value) not in kinds and not (type(value) is int and float in kinds):
            raise InputError(f"{key} is {value!r}; give {_PLAIN[kinds[0]]}.")
    elif "Mapping" in str(kinds[:1]) and not isinstance(value, Mapping | None):
        raise InputError(f'{key} is {value!r}; give names and values, as in {key} = {{ name = "value" }}.')
    elif key != "missing" and kinds and isinstance(value, bool | int | float):
        raise InputError(f"{key} is {value!r}; give text in quotes.")


def _model(name: str, keys: dict[str, Any]) -> Model:
    exposures, strata = (_names(key, keys.pop(key, ())) for key in _LISTS)
    if not keys.get("model"):
        raise InputError('It needs a formula, as in model = "~ exposure + age".')
    options = AnalysisOptions(**keys)
    return Model(name, Request.parse(options, [options.correct]), keys, exposures, strata)


def _names(key: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, Mapping) or not hasattr(names, "__iter__") or not all(isinstance(n, str) for n in names):
        raise InputError(f'{key} is {value!r}; give a list of columns, as in {key} = ["sex", "smoking"].')
    return tuple(dict.fromkeys(name.strip() for name in names))
