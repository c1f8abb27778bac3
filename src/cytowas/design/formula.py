"""From a formula and a sample sheet to a design."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.transforms import TRANSFORMS

from cytowas import journal
from cytowas.design.contrasts import move_to_end
from cytowas.design.expressions import ALIAS, alias_columns, find_column
from cytowas.design.model_matrix import Design
from cytowas.design.variables import as_groups, as_variable, quoted, with_baseline
from cytowas.errors import InputError, counted, listing

_LEVEL = re.compile(r"\[T\.(.*?)\]")


def build_design(
    formula: str,
    sheet: pd.DataFrame,
    test: str | None = None,
    *,
    baseline: Mapping[str, object] | None = None,
    group: str | None = None,
) -> Design:
    """The design for the samples that have every variable in the formula.

    ``test`` defaults to the first term as written: see :func:`cytowas.design.contrasts.move_to_end`.
    ``baseline`` gives the baseline level of some columns, and ``group`` the column that names
    groups of correlated samples.
    """
    left, _, right = str(formula).rpartition("~")
    if left.strip():
        raise InputError(f'Methylation is the outcome, so the model has nothing before "~". Write "~{right}".')
    if "|" in right:
        raise InputError("Random effects are not part of the model. Give a random intercept as --group COLUMN.")
    names = list(sheet.columns)
    text, used = alias_columns(f"~{right}", names, "The model")
    text = _with_powers(text, used)
    levels = {find_column(name, names, "--baseline"): level for name, level in (baseline or {}).items()}
    if unused := set(levels) - set(used.values()):
        raise InputError(f"--baseline names {listing(unused)}, which is not in the model.")

    def restore(name: object) -> str:
        return ALIAS.sub(lambda match: used.get(match[0], match[0]), _LEVEL.sub(r"[\1]", str(name)))

    try:
        parsed = Formula(text, _ordering="none")
        terms = [term for term in parsed if str(term) != "1"]
        if not terms or len(terms) == len(parsed):
            raise InputError(f'The model {formula!r} needs an intercept and a term to test, as in "~ case + age".')
        codings = _codings(terms) | {alias: "C" for alias, name in used.items() if name in levels}
        data = pd.DataFrame({alias: as_variable(sheet[name], codings.get(alias)) for alias, name in used.items()})
        grouping = {} if group is None else {"group": find_column(group, names, "--group")}
        data = _complete_cases(
            data.assign(**{key: as_groups(sheet[name]) for key, name in grouping.items()}), used | grouping
        )
        data = data.assign(**{a: with_baseline(data[a].rename(n), levels[n]) for a, n in used.items() if n in levels})
        with np.errstate(all="ignore"):
            matrix = Formula(text).get_model_matrix(data, na_action="ignore", context=_CONTEXT)
        columns = pd.DataFrame(np.asarray(matrix, float), data.index, [restore(name) for name in matrix.columns])
    except (InputError, MemoryError):
        raise
    except Exception as error:  # formulaic lets through whatever a mistyped formula makes its parser raise.
        reason = restore(error).partition("\n")[0].partition(". This can")[0].rstrip(".")
        raise InputError(f'Cannot use the model {formula!r} ({reason}). Write it as in "~ case + age".') from error

    for name, values in columns.items():
        if not np.isfinite(values).all():
            raise InputError(f"{name} is undefined for sample {listing(values.index[~np.isfinite(values)])}.")
    by_term = {restore(term): [columns.columns[i] for i in matrix.model_spec.term_indices[term]] for term in terms}
    baselines = [
        f"{restore(term)}[{level}]"
        for term in terms
        for alias in ALIAS.finditer(str(term))
        if len(term.factors) == 1 and isinstance(data[alias[0]].dtype, pd.CategoricalDtype)
        for level in data[alias[0]].cat.categories
    ]
    tested = move_to_end(Design(columns).checked().columns, test or restore(terms[0]), by_term, baselines)
    coding = tuple(_describe(name, data[alias]) for alias, name in used.items())
    groups = data["group"].rename(grouping["group"]) if grouping else None
    term = next(term for term in terms if tested.first in by_term[restore(term)])
    variable = next((data[alias[0]].rename(used[alias[0]]) for alias in ALIAS.finditer(str(term))), None)
    design = Design(
        tested.columns, restore(text).strip(), coding, None, tested.count, tested.label, groups, variable
    ).checked()
    journal.note(f"Coded {'; '.join(coding)}.")
    return design


def _with_powers(text: str, used: dict[str, str]) -> str:
    """R's ``^`` as Python's ``**``. Outside a function it crosses terms, so that ``age^2`` would be just ``age``."""
    for power in re.finditer(rf"({ALIAS.pattern}) *(\^|\*\*) *([\d.]*)", text):
        if text.count("(", 0, power.start()) == text.count(")", 0, power.start()):
            raise InputError(f"For a power in the model, write I({quoted(used[power[1]])}^{power[4]}).")
    return text.replace("^", "**")


def _natural_spline(values: pd.Series, df: int) -> Any:
    """R's ``ns``: a natural cubic spline with ``df`` columns and knots at the quantiles."""
    return TRANSFORMS["cr"](values, knots=list(np.quantile(values, np.arange(1, df) / df)), constraints="center")


_CONTEXT = {"ns": _natural_spline, "sqrt": np.sqrt, "log1p": np.log1p, "abs": np.abs}
_FUNCTIONS = ("C", "I", "log", "log2", "log10", "exp", "scale", "center", "poly", "bs", "cr", *_CONTEXT)


def _check_functions(expression: ast.expr) -> None:
    for node in ast.walk(expression):
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)).removeprefix("np.") not in _FUNCTIONS:
            raise ValueError(
                f"{name} is not one of the functions {', '.join(_FUNCTIONS)}; for a baseline, see --baseline"
            )


def _codings(terms: list[Any]) -> dict[str, str]:
    """The function that the formula applies to each variable, if any."""
    codings: dict[str, str] = {}
    for term in terms:
        for factor in term.factors:
            call = ast.parse(factor.expr, mode="eval").body
            _check_functions(call)
            if isinstance(call, ast.Call):
                direct = bool(call.args) and isinstance(call.args[0], ast.Name)
                function = ast.unparse(call.func) if direct else "expression"
                codings |= {match[0]: function for match in ALIAS.finditer(factor.expr)}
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


def _describe(name: str, variable: pd.Series) -> str:
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return f"{name} as {len(variable.cat.categories)} groups ({listing(variable.cat.categories, 4)})"
    return f"{name} as a number ({variable.min():.4g} to {variable.max():.4g})"
