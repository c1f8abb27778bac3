"""Expands a plan into its analyses, and builds each one's model before any is run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from cytowas import journal
from cytowas.association.inputs import Inputs
from cytowas.association.options import AnalysisOptions
from cytowas.association.plans import formulas
from cytowas.association.plans.layout import as_file_name
from cytowas.association.plans.reading import Model, Plan, naming_keys, refuse
from cytowas.association.study import Study
from cytowas.design.expressions import find_column
from cytowas.design.model_matrix import Design
from cytowas.design.outcome import predicts_outcome
from cytowas.design.subset import alias_subset
from cytowas.design.variables import as_groups, quoted
from cytowas.errors import InputError, listing
from cytowas.progress import track

EVERYONE = "all"
# More levels than this are a measurement or an ID, named by mistake.
_MOST_STRATA = 50
_WITH_EXPOSURE = ("test", "subset", "baseline")


@dataclass(frozen=True, eq=False)
class Job:
    """One analysis: a model, for one exposure in one stratum."""

    model: Model
    exposure: str
    stratum: str
    """Such as ``sex=F``."""
    members: pd.Index | None
    """The stratum's samples."""
    changes: dict[str, Any]
    """The options that differ from the model's."""

    @property
    def name(self) -> str:
        """Of its folder."""
        return "_".join(map(as_file_name, (self.exposure, self.model.name, self.stratum)))

    @property
    def title(self) -> str:
        return f"{self.exposure} ({self.model.name}{'' if self.members is None else f', {self.stratum}'})"

    @property
    def keys(self) -> dict[str, Any]:
        """The options that the plan gives it."""
        return {**self.model.keys, **self.changes}

    @property
    def options(self) -> AnalysisOptions:
        options: Any = replace(self.model.request.options, **self.changes)
        return options

    def study(self, inputs: Inputs) -> Study:
        own = inputs if self.members is None else replace(inputs, sheet=inputs.sheet.loc[self.members])
        return replace(self.model.request, options=self.options).study(own)


def check_jobs(plan: Plan, inputs: Inputs) -> dict[Job, Design | str]:
    """Each analysis's design, or the reason why these data cannot give one. A mistake in the plan itself is refused."""
    checked: dict[Job, Design | str] = {}
    mistakes = {}
    for model in plan.models:
        try:
            with naming_keys(), journal.recording(logged=False):
                jobs = list(_jobs(model, inputs.sheet))
                checked |= {job: _design(job, inputs) for job in track(jobs, f"Checking {model.name}", len(jobs))}
        except InputError as error:
            mistakes[model.name] = str(error)
    refuse(mistakes)
    names = Counter(job.name.casefold() for job in checked)
    if twins := [job.title for job in checked if names[job.name.casefold()] > 1]:
        raise InputError(f"The names of {listing(twins)} are too alike to serve as files. Rename one of them.")
    return checked


def _design(job: Job, inputs: Inputs) -> Design | str:
    try:
        with naming_keys():
            return job.study(inputs).design
    except InputError as error:
        # An error with a cause is the parser's: the formula or subset is mistyped, whatever the data.
        if error.__cause__ is not None and job.members is None and job.exposure in inputs.sheet:
            raise
        return str(error)


def _jobs(model: Model, sheet: pd.DataFrame) -> Iterator[Job]:
    names = list(sheet.columns)
    strata = {column: _levels(sheet[column]) for column in (find_column(c, names, "strata") for c in model.strata)}
    for exposure, changes in _exposures(model, names):
        whole = Job(model, exposure, EVERYONE, None, changes)
        _check_names(whole.options, names)
        yield whole
        for column, levels in strata.items():
            if (within := _within(whole.options, column, names)) is not None:
                for level, members in levels.items():
                    yield Job(model, exposure, f"{column}={level}", members, changes | within)


def _exposures(model: Model, names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each exposure's name and options. A model without the word ``exposure`` runs once, as it stands."""
    formula = model.request.options.model
    if not (formulas.has_exposure(formula) and model.exposures):
        if formulas.has_exposure(formula) and "exposure" not in map(str.casefold, names):
            raise InputError('The formula has the word exposure, so list them above it, as in exposures = ["bmi"].')
        test = model.request.options.test
        first = formulas.columns_in(formula, names)[:1] or [formula]
        if predicts_outcome(formula):
            yield formula.rpartition("~")[0].strip(), {}
        else:
            yield first[0] if test is None else test if isinstance(test, str) else ", ".join(test), {}
        return
    for name, term in _terms(model.exposures, names).items():
        given = {key: model.keys[key] for key in _WITH_EXPOSURE if key in model.keys}
        changes = {"model": formulas.formula_for(formula, term)}
        changes |= {key: _with_exposure(value, term if key == "subset" else name) for key, value in given.items()}
        if "baseline" in given:
            changes |= _baseline(changes["baseline"], changes["model"], model, names)
        yield name, changes


def _terms(exposures: tuple[str, ...], names: list[str]) -> dict[str, str]:
    """By name, each exposure as a formula spells it: a column, those that match ``metab_*``, or an expression."""
    terms: dict[str, str] = {}
    for given in exposures:
        matches = [name for name in names if name == given] or [
            name
            for name in names
            if name.casefold() == given.casefold() or fnmatchcase(name, given.replace("[", "[[]"))
        ]
        if not matches and not ("(" in given and formulas.columns_in(given, names, "exposures")):
            raise InputError(
                f"exposures has {given}, which is not a column of the sample sheet ({listing(names, 20)})."
            )
        terms |= {name: quoted(name) for name in matches} or {given: given}
    return terms


def _with_exposure(value: Any, exposure: str) -> Any:
    if isinstance(value, dict):
        return {_with_exposure(key, exposure): level for key, level in value.items()}
    if isinstance(value, list):
        return [_with_exposure(item, exposure) for item in value]
    return formulas.with_exposure(value, exposure) if isinstance(value, str) else value


def _baseline(levels: Any, formula: str, model: Model, names: list[str]) -> dict[str, Any]:
    """The baseline of one exposure is no concern of the others' analyses."""
    exposures = {name for term in _terms(model.exposures, names).values() for name in formulas.columns_in(term, names)}
    idle = exposures.difference(formulas.columns_in(formula, names))
    return {
        "baseline": {key: level for key, level in levels.items() if find_column(key, names, "baseline") not in idle}
    }


def _check_names(options: AnalysisOptions, names: list[str]) -> None:
    formulas.columns_in(options.model, names)
    if isinstance(options.subset, str):
        alias_subset(options.subset, names)
    for role, columns in {
        "group": [options.group] if options.group else [],
        "baseline": options.baseline or [],
    }.items():
        for column in columns:
            find_column(column, names, role)


def _levels(cells: pd.Series) -> dict[str, pd.Index]:
    labels = as_groups(cells)
    if not 0 < len(levels := labels.cat.categories) <= _MOST_STRATA:
        raise InputError(
            f"strata has {cells.name}, with {len(levels):,} values. Name a column of up to {_MOST_STRATA} groups."
        )
    return {str(level): labels.index[labels == level] for level in levels}


def _within(options: AnalysisOptions, column: str, names: list[str]) -> dict[str, Any] | None:
    """The options without the stratum's column; ``None`` if that column is what is tested."""
    tests = [options.test] if isinstance(options.test, str) else options.test or []
    tested = formulas.columns_in(options.model, names)[:1]
    if any(formulas.mentions(test, column) for test in tests) if tests else tested == [column]:
        return None
    changes: dict[str, Any] = {"model": formulas.without_column(options.model, column, names)}
    if options.baseline:
        levels = options.baseline.items()
        changes["baseline"] = {key: level for key, level in levels if find_column(key, names, "baseline") != column}
    if options.group and find_column(options.group, names, "group") == column:
        changes["group"] = None
    return changes
