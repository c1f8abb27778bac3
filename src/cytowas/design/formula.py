"""From a formula and a sample sheet to a design."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.transforms import TRANSFORMS

from cytowas import journal
from cytowas.design.contrasts import in_terms_of, move_to_end
from cytowas.design.expressions import ALIAS, alias_columns, find_column
from cytowas.design.formula_limits import MOST_IN_INTERACTION, check_expansion, check_factor
from cytowas.design.interactions import interaction_of
from cytowas.design.model_matrix import Design
from cytowas.design.variables import AS_GIVEN, as_groups, as_variable, quoted, with_baseline
from cytowas.errors import InputError, counted, listing
from cytowas.io.sheets.missing_values import is_blank

_FEW_COLUMNS = 1000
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

    def evaluate(spelling: str) -> tuple[pd.DataFrame, Any]:
        with np.errstate(all="ignore"):
            matrix = Formula(spelling).get_model_matrix(data, na_action="ignore", context=_CONTEXT)
        return pd.DataFrame(
            np.asarray(matrix, float), data.index, list(map(restore, matrix.columns))
        ), matrix.model_spec

    grouping = {} if group is None else {"group": find_column(group, names, "--group")}
    try:
        check_expansion(text.removeprefix("~"))
        parsed = Formula(text, _ordering="none")
        if not (terms := [term for term in parsed if str(term) != "1"]) or not used:
            raise InputError(f'The model {formula!r} needs a term to test, as in "~ case + age".')
        codings = _codings(terms)
        codings |= {alias: "C" for alias, name in used.items() if name in levels and codings.get(alias) != AS_GIVEN}
        # Columns are judged on the samples that are analysed: a code in a sample that is left out does no harm.
        sheet = _complete_cases(sheet[list(dict.fromkeys((used | grouping).values()))])
        data = pd.DataFrame({alias: as_variable(sheet[name], codings.get(alias)) for alias, name in used.items()})
        data = data.assign(**{key: as_groups(sheet[name]) for key, name in grouping.items()})
        data = data.assign(**{a: with_baseline(data[a].rename(n), levels[n]) for a, n in used.items() if n in levels})
        _check_size(data, used | grouping, terms)
        # A model without an intercept is fitted with one, and only its contrasts are read as it was written.
        columns, layout = evaluate(f"{text} + 1")
        means = evaluate(text)[0] if len(terms) == len(parsed) else None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # formulaic lets through whatever a mistyped formula makes its parser raise.
        reason = restore(error).partition("\n")[0].partition(". This can")[0].partition(" (<")[0].rstrip(".")
        raise InputError(f'Cannot use the model {formula!r} ({reason}). Write it as in "~ case + age".') from error

    for name, values in columns.items():
        if not np.isfinite(values).all():
            raise InputError(f"{name} is undefined for sample {listing(values.index[~np.isfinite(values)])}.")
    by_term = {restore(term): [columns.columns[i] for i in layout.term_indices[term]] for term in terms}
    baselines = [
        f"{restore(term)}[{level}]"
        for term in terms
        for alias in ALIAS.finditer(str(term))
        if len(term.factors) == 1 and isinstance(data[alias[0]].dtype, pd.CategoricalDtype)
        for level in data[alias[0]].cat.categories
    ]
    if means is not None and means.shape[1] < columns.shape[1]:
        raise InputError(f"The model {formula!r} needs an intercept, or a term of groups to take its place.")
    Design(columns).checked()
    coefficients = in_terms_of(columns, columns if means is None else means, baselines)
    tested = move_to_end(columns, test or restore(terms[0]), by_term, coefficients)
    coding = tuple(_describe(name, data[alias]) for alias, name in used.items())
    groups = data["group"].rename(grouping["group"]) if grouping else None
    factors = {restore(term): tuple(map(restore, term.factors)) for term in terms}
    variables = {
        restore(factor): data[alias[0]].rename(used[alias[0]])
        for term in terms
        for factor in term.factors
        if (alias := ALIAS.search(str(factor)))
    }
    first = next(factors[term] for term, names in by_term.items() if tested.involved[0] in names)
    involved = {factors[term]: tested.involved.isin(names).any() for term, names in by_term.items()}
    design = Design(
        tested.columns,
        formula=restore(text).strip(),
        coding=coding,
        n_tested=tested.count,
        label=tested.label,
        groups=groups,
        variable=variables.get(first[0]),
        interaction=interaction_of(first, involved, variables),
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


def _codings(terms: list[Any]) -> dict[str, str]:
    """The function that the formula applies to each variable, if any."""
    codings: dict[str, str] = {}
    for term in terms:
        if len(term.factors) > MOST_IN_INTERACTION:
            raise ValueError(f"an interaction may have at most {MOST_IN_INTERACTION} variables")
        for factor in term.factors:
            call = ast.parse(factor.expr, mode="eval").body
            check_factor(call, _FUNCTIONS)
            if isinstance(call, ast.Call):
                direct = bool(call.args) and isinstance(call.args[0], ast.Name)
                function = ast.unparse(call.func) if direct else "expression"
                codings |= {match[0]: function for match in ALIAS.finditer(factor.expr) if match[0] not in codings}
    # What I() says of a column holds wherever else the column stands.
    for match in re.finditer(rf"(\bC\()?\bI\(({ALIAS.pattern})\)", " ".join(map(str, terms))):
        codings[match[2]] = AS_GIVEN if match[1] else "I"
    return codings


def _complete_cases(sheet: pd.DataFrame) -> pd.DataFrame:
    missing = pd.DataFrame({name: is_blank(cells) for name, cells in sheet.items()})
    dropped, culprits = sheet.index[missing.any(axis=1)], listing(sheet.columns[missing.any()])
    journal.count("samples_with_missing_phenotype", len(dropped))
    if len(dropped) == len(sheet):
        raise InputError(f"No sample has every variable in the model; values are missing in {culprits}.")
    if len(dropped):
        journal.warn(f"Left out {counted(len(dropped), 'sample')} with no value for {culprits}: {listing(dropped)}.")
    return sheet.drop(dropped)


def _check_size(data: pd.DataFrame, names: dict[str, str], terms: list[Any]) -> None:
    """Refuse a constant, and a model matrix that is plainly too wide to be worth building."""
    for alias, variable in data.items():
        if variable.nunique() < 2:
            raise InputError(f"{names[alias]} is the same in all {len(data):,} samples. Remove it from the model.")

    def width(factor: str) -> int:
        """At least this many columns."""
        if degrees := re.match(r"(?:bs|cr|ns|poly)\(\w+, (?:df=|degree=)?(\d+)", factor):
            return int(degrees[1])
        grouped = [data[alias[0]] for alias in ALIAS.finditer(factor) if factor == alias[0] or factor.startswith("C(")]
        return grouped[0].nunique() - 1 if len(grouped) == 1 and grouped[0].dtype == "category" else 1

    least = sum(math.prod(width(factor.expr) for factor in term.factors) for term in terms)
    if least > max(len(data), _FEW_COLUMNS):
        raise InputError(
            f"The model has at least {least:,} parameters but only {counted(len(data), 'sample')}. Remove terms."
        )


def _describe(name: str, variable: pd.Series) -> str:
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return f"{name} as {len(variable.cat.categories)} groups ({listing(variable.cat.categories, 4)})"
    return f"{name} as a number ({variable.min():.4g} to {variable.max():.4g})"
