"""From a formula and a sample sheet to a design."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.errors import FormulaicError

from cytowas import journal
from cytowas.errors import InputError, counted, listing
from cytowas.model.design import Design
from cytowas.model.variables import as_variable

_ALIAS = re.compile(r"\b_v(\d+)_")
_LEVEL = re.compile(r"\[T\.(.*?)\]")
_LEXEME = re.compile(r"`([^`]*)`|('[^']*'|\"[^\"]*\")|([^\W\d][\w.]*)(\s*[(=](?!=))?|\d[\w.]*|.", re.DOTALL)
_R_FUNCTIONS = {"factor": "C", "as.factor": "C", "as.numeric": "I", "ns": "cr"}
_CONSTANTS = ("True", "False", "None")


def build_design(formula: str, sheet: pd.DataFrame, test: str | None = None) -> Design:
    """The design for the samples that have every variable in the formula.

    ``test`` names a term or one of its columns, and defaults to the first term as written.
    """
    text, used = _alias_columns(formula, list(sheet.columns))

    def restore(name: object) -> str:
        return _ALIAS.sub(lambda match: sheet.columns[int(match[1])], _LEVEL.sub(r"[\1]", str(name)))

    try:
        parsed = Formula(text, _ordering="none")
        terms = [term for term in parsed if str(term) != "1"]
        if not terms or len(terms) == len(parsed):
            raise InputError(f'The model {formula!r} needs an intercept and a term to test, as in "~ case + age".')
        codings = _codings(terms)
        data = pd.DataFrame({alias: as_variable(sheet[name], codings.get(alias)) for alias, name in used.items()})
        data = _complete_cases(data, used)
        with np.errstate(all="ignore"):
            matrix = Formula(text).get_model_matrix(data, na_action="ignore", context={})
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"Cannot use the model {formula!r}: {restore(error).splitlines()[0]}") from error

    columns = pd.DataFrame(np.asarray(matrix, float), data.index, [restore(name) for name in matrix.columns])
    for name, values in columns.items():
        if not np.isfinite(values).all():
            raise InputError(f"{name} is undefined for sample {listing(values.index[~np.isfinite(values)])}.")
    by_term = {restore(term): [columns.columns[i] for i in matrix.model_spec.term_indices[term]] for term in terms}
    tested = _tested_column(test or restore(terms[0]), by_term)
    coding = tuple(_describe(used[alias], variable) for alias, variable in data.items())
    design = Design(columns[[*columns.columns.drop(tested), tested]], restore(text).strip(), coding).checked()
    journal.note(f"Testing {tested} in {counted(len(data), 'sample')}. Coding: {'; '.join(coding)}.")
    return design


def _alias_columns(formula: str, names: list[str]) -> tuple[str, dict[str, str]]:
    """Replace each column's name with a neutral one, so that no name from a file is ever evaluated."""
    left, _, right = formula.rpartition("~")
    if left.strip():
        raise InputError(f'Methylation is the outcome, so the model has nothing before "~". Write "~{right}".')
    # Names with spaces work without backticks too.
    spaced = sorted((name for name in names if re.fullmatch(r"\w[\w.]*( +[\w.]+)+", name)), key=len, reverse=True)
    if spaced:
        bare = rf"`[^`]*`|'[^']*'|\"[^\"]*\"|(?<![\w.])({'|'.join(map(re.escape, spaced))})(?![\w.])"
        right = re.sub(bare, lambda match: f"`{match[1]}`" if match[1] else match[0], right)
    used: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        name = match[1] or match[3]
        if match[4]:
            return _R_FUNCTIONS.get(name, name) + match[4]
        if name is None or (name in _CONSTANTS and name not in names):
            return match[0]
        found = [name] if name in names else [other for other in names if other.casefold() == name.casefold()]
        if len(found) != 1:
            raise InputError(
                f"The model names {name}, which is not a column of the sample sheet ({listing(names, 20)}). "
                "Put a name with punctuation in `backticks`."
            )
        used[key := f"_v{names.index(found[0])}_"] = found[0]
        return key

    return "~" + _LEXEME.sub(alias, right), used


def _codings(terms: list[Any]) -> dict[str, str]:
    """The function that the formula applies to each variable, if any."""
    codings: dict[str, str] = {}
    for term in terms:
        for factor in term.factors:
            call = ast.parse(factor.expr, mode="eval").body
            if isinstance(call, ast.Call):
                direct = bool(call.args) and isinstance(call.args[0], ast.Name)
                function = ast.unparse(call.func) if direct else "expression"
                codings |= {match[0]: function for match in _ALIAS.finditer(factor.expr)}
    return codings


def _complete_cases(data: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    missing = data.isna()
    dropped = data.index[missing.any(axis=1)]
    journal.count("samples_with_missing_phenotype", len(dropped))
    culprits = listing(names[alias] for alias in data.columns[missing.any()])
    if len(dropped) == len(data):
        raise InputError(f"No sample has every variable in the model; values are missing in {culprits}.")
    if len(dropped):
        journal.warn(f"Left out {counted(len(dropped), 'sample')} with no value for {culprits}: {listing(dropped)}.")
    data = data.drop(dropped)
    for alias, variable in data.items():
        if variable.nunique() < 2:
            raise InputError(f"{names[alias]} is the same in all {len(data):,} samples. Remove it from the model.")
        if isinstance(variable.dtype, pd.CategoricalDtype):
            data[alias] = variable.cat.remove_unused_categories()
    return data


def _tested_column(test: str, by_term: dict[str, list[str]]) -> str:
    def plain(name: str) -> str:
        return re.sub(r"[\s`]", "", _LEVEL.sub(r"[\1]", name)).casefold()

    def unwrapped(name: str) -> str:
        return re.sub(r"^(?:c|i|factor|as\.factor)\(([^,()]*)(?:,.*)?\)", r"\1", plain(name))

    choices = by_term | {column: [column] for columns in by_term.values() for column in columns}
    found = next((choices[name] for key in (str, plain, unwrapped) for name in choices if key(name) == key(test)), None)
    if found is None:
        raise InputError(f"Cannot test {test}: the model's terms are {listing(by_term, 12)}.")
    if len(found) > 1:
        raise InputError(
            f'{test} has {len(found)} coefficients ({listing(found)}). Choose one, as in --test "{found[0]}".'
        )
    return found[0]


def _describe(name: str, variable: pd.Series) -> str:
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return f"{name} as {len(variable.cat.categories)} groups ({listing(variable.cat.categories, 4)})"
    return f"{name} as a number ({variable.min():.4g} to {variable.max():.4g})"
