"""Refuses an option or a setting that none of a run's corrections would use."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import get_args

from cytowas.association.corrections import NAMES, declared
from cytowas.association.declaration import FRACTION_OPTIONS, Option
from cytowas.association.options import AnalysisOptions, StudyOptions
from cytowas.design.outcome import predicts_outcome
from cytowas.errors import InputError, listing
from cytowas.options import Correct, is_auto

_REPLACED_BY: Mapping[Option, tuple[Option, ...]] = {
    "panel": ("sorted", "controls", "fractions"),
    "method": ("fractions",),
    "sorted": ("controls",),
}
"""An option has no effect on a correction that also takes, and is given, one of these."""


def check_options(options: StudyOptions, corrections: Collection[Correct]) -> bool:
    """Refuse what would be ignored. Returns whether cell fractions are to enter the model before the correction.

    That is for a single analysis alone: in a comparison, ``--panel`` must not change the methods that need none.
    """
    single = isinstance(options, AnalysisOptions)
    given = [option for option in get_args(Option) if _is_given(getattr(options, option, None))]
    taken = partial(_taken, given=given, single=single)
    for option in given:
        users = _users(_flag(option), lambda name: option in taken(name), corrections)  # noqa: B023
        rivals = [[other for other in _REPLACED_BY.get(option, ()) if other in taken(name)] for name in users]
        if all(rivals):
            raise InputError(f"With {_flag(rivals[0][0])}, {_flag(option)} has no effect. Give one of them.")
    for name, value in options.setting_values.items():
        _check_setting(name, value, given, corrections)
    _check_tests(options, corrections)
    own = [declared(name) for name in corrections]
    return single and own[0].beside_fractions and bool(set(given) & set(FRACTION_OPTIONS) - set(own[0].options))


def _check_tests(options: StudyOptions, corrections: Collection[Correct]) -> None:
    if options.p_values in ("ols", "sandwich"):
        _users(f"--p-values {options.p_values}", _linear, corrections)
    if not predicts_outcome(options.model):
        return
    if not isinstance(options, AnalysisOptions):
        raise InputError('Corrections are compared with methylation as the outcome. Write the model as "~ case + age".')
    _users("Methylation as the predictor", _linear, corrections)
    if options.robust:
        raise InputError("--robust is for methylation as the outcome. For outliers in a predictor, use --trim 3.")
    if options.cell_specific:
        raise InputError('--cell-specific needs methylation as the outcome. Write the model as "~ case + age".')


def _linear(name: Correct) -> bool:
    """The corrections that test the CpGs themselves are those that take no ``--robust``."""
    return "robust" in declared(name).options


def _is_given(value: object) -> bool:
    """``factors=0`` asks nothing of a correction that has no factors."""
    return not (value is None or is_auto(value) or (isinstance(value, int) and not value))


def _taken(name: Correct, given: Collection[Option], single: bool) -> set[Option]:
    """Which of the ``given`` options a correction uses. Cell-specific effects need fractions, if it has none."""
    correction = declared(name)
    taken = set(correction.options).intersection(given)
    if (single and correction.beside_fractions) or ("cell_specific" in taken and "panel" not in correction.options):
        taken |= set(FRACTION_OPTIONS).intersection(given)
    return taken


def _check_setting(key: str, value: object, given: Collection[Option], corrections: Collection[Correct]) -> None:
    known = {(name, setting.name): setting for name in NAMES for setting in declared(name).settings}
    if not (owners := [name for name in NAMES if (name, key) in known]):
        raise InputError(f"There is no setting named {key}; choose from {listing(sorted({k for _, k in known}), 99)}.")
    settings = [known[name, key] for name in _users(f"The setting {key}", owners.__contains__, corrections)]
    for setting in settings:
        setting.parse(value)
    if all(setting.unless in given for setting in settings):
        raise InputError(f"With {_flag(str(settings[0].unless))}, the setting {key} has no effect. Give one of them.")


def _users(option: str, takes: Callable[[Correct], bool], corrections: Collection[Correct]) -> list[Correct]:
    """Only a refusal asks about the other corrections, which would each have to be imported."""
    if not (users := list(filter(takes, corrections))):
        owners = list(filter(takes, NAMES))
        raise InputError(f"{option} applies to {listing(owners, 99)}, not to {listing(corrections, 99)}.")
    return users


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
