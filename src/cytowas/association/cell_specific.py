"""The exposure's effect within each cell type, from its interactions with the fractions (CellDMC)."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from cytowas import journal
from cytowas.association.analysis import FDR, Analysis
from cytowas.association.corrections import reference
from cytowas.association.corrections.auto.adjustment import choose_factors
from cytowas.association.corrections.auto.constants import MOST_POOR
from cytowas.association.corrections.auto.factors import find_factors
from cytowas.association.study import Study
from cytowas.deconvolution.composition import Composition
from cytowas.design.model_matrix import Design
from cytowas.errors import InputError, listing
from cytowas.inference.linear import ordinary_tests
from cytowas.inference.testing import fit_design, run_tests
from cytowas.methods import Citation, Statement
from cytowas.numerics.least_squares import independent_columns

_RAREST = 0.01
_POWER = 0.8
_ZHENG = Citation(
    "Zheng et al. 2018",
    "Zheng SC, Breeze CE, Beck S, Teschendorff AE. Identification of differentially methylated cell types in "
    "epigenome-wide association studies. Nature Methods 2018;15:1059–66.",
)


@dataclass(frozen=True, eq=False)
class CellSpecific:
    """Effects within cell types."""

    table: pd.DataFrame
    """Per CpG and estimable ``cell_type``: ``effect``, ``se``, ``t``, ``p``, ``fdr`` within the type, and ``n``."""
    types: pd.DataFrame
    """Per cell type: ``mean_fraction``, ``too_rare``, ``hits``, and the ``detectable`` effect."""
    power: str
    """How little can be seen, in words."""
    composition: Composition | None
    """The fractions, unless the user gave them."""
    methods: tuple[Statement, ...]
    """What the main analysis has not said already."""


def cell_specific_effects(study: Study, analysis: Analysis, with_factors: bool) -> CellSpecific:
    """Test each cell type's interaction with the exposure. Effects are never clipped."""
    fractions, composition = study.fractions, None
    if fractions is None:
        composition = analysis.adjustment.composition or reference.estimate(study)
        fractions = composition.fractions
        if composition.unreliable.mean() > MOST_POOR:
            raise InputError(f"{composition.panel.name} fits too many samples poorly to give cell-specific effects.")
    design, estimable = _interaction_design(study.design, fractions)
    adjusted, slope_covariance = design, None
    if with_factors:
        # The main analysis's factors could have taken up the interactions, so these are found afresh.
        factors = choose_factors(study, find_factors(study.outcome, design, study.factors), fractions)[0]
        adjusted, slope_covariance = design.adjusted_for(factors), factors.slope_covariance

    tables = {}
    for name, position in zip(estimable, range(-len(estimable), 0), strict=True):
        single, error = _with_last(adjusted, position), None
        if slope_covariance is not None:
            units = design.triangle[-1, -1] / _with_last(design, position).triangle[-1, -1]
            # The other interactions now follow the factors among the covariates, and are known exactly.
            error = np.pad(slope_covariance * units**2, (0, len(estimable) - 1))
        fitted, fit = fit_design(study.outcome, single, study.p_values, study.robust, f"Fitting within {name}", error)
        # CellDMC does not moderate its variances.
        tests = ordinary_tests(fit) if study.p_values != "auto" else run_tests(fitted, single, fit, "auto", study.seed)
        tables[name] = tests.table(study.matrix.cpgs)
        tables[name].insert(0, "cell_type", name)

    tables = {name: study.selection.among_tested(table) for name, table in tables.items()}
    n_tested = max(table["p"].count() for table in tables.values())
    reach = special.ndtri(_POWER) - special.ndtri(0.025 / n_tested)
    types = pd.DataFrame({"mean_fraction": fractions.mean(), "too_rare": ~fractions.columns.isin(estimable)})
    types["hits"] = pd.Series({name: (table["fdr"] < FDR).sum() for name, table in tables.items()}, dtype="Int64")
    types["detectable"] = pd.Series({name: reach * table["se"].median() for name, table in tables.items()})
    power = _power_in_words(types["detectable"].dropna(), reach * analysis.adjusted.table["se"].median())
    journal.note(power)
    text = "Effects within cell types were estimated from the exposure's interactions with the cell fractions"
    unsaid = [each for each in composition.methods if each not in analysis.methods] if composition else []
    methods = *unsaid, Statement(text, (_ZHENG,))
    return CellSpecific(pd.concat(tables.values()), types.rename_axis("cell_type"), power, composition, methods)


def _interaction_design(design: Design, fractions: pd.DataFrame) -> tuple[Design, pd.Index]:
    """Fractions, covariates and then the interactions of the types that are common enough, which it names."""
    fractions = fractions.reindex(design.samples).dropna()
    totals = fractions.sum(axis=1)
    if not np.allclose(totals, 1, atol=1e-3):
        fractions = fractions.div(totals, axis=0).dropna()
    known = design.columns.loc[fractions.index]
    # The fractions' sum stands in for the intercept, and for the commonest type.
    others = fractions.drop(columns=fractions.mean().idxmax())
    main = [fractions.sum(axis=1).rename("Intercept"), known.iloc[:, 1:-1], others]
    common = fractions.loc[:, fractions.mean() >= _RAREST]

    def times(types: pd.DataFrame, column: str) -> pd.DataFrame:
        return types.mul(known[column], axis=0).add_suffix(f" × {column}")

    related = [times(others.filter(common.columns), column) for column in _related_columns(design)]
    columns = pd.concat([*main, *related, times(common, known.columns[-1])], axis=1)
    first = columns.shape[1] - common.shape[1]
    kept = np.array(
        independent_columns(columns.to_numpy(float)) if len(columns) > columns.shape[1] else range(columns.shape[1])
    )
    estimable = common.columns[kept[kept >= first] - first]
    if estimable.empty:
        raise InputError(
            f"No cell type's effect can be estimated: the fractions do not vary apart from {design.tested}."
        )
    if len(rare := fractions.columns.difference(estimable, sort=False)):
        journal.warn(f"No cell-specific effects for {listing(rare, 20)}: too rare to estimate.")
    return replace(design, columns=columns.iloc[:, kept], n_tested=len(estimable)).checked(), estimable


def _related_columns(design: Design) -> pd.Index:
    """The exposure's other levels and terms, and the variables that it interacts with.

    They need effects within cell types too, or theirs would pass for the tested column's.
    """
    names = design.columns.columns[1:]
    if design.variable is None:
        return names[:0]
    own = names[names.str.contains(rf"(?:^|[:(]){re.escape(str(design.variable.name))}(?:$|[:,)\[]| ?\*)")]
    return names[:-1].intersection([*own, *(part for name in own for part in name.split(":"))], sort=False)


def _with_last(design: Design, position: int) -> Design:
    order = np.arange(design.columns.shape[1])
    return replace(design, columns=design.columns.iloc[:, [*np.delete(order, position), order[position]]], n_tested=1)


def _power_in_words(detectable: pd.Series, in_bulk: float) -> str:
    best, worst = detectable.idxmin(), detectable.idxmax()
    return (
        f"Cell-specific tests have little power. For {_POWER:.0%} power at a Bonferroni threshold, a typical CpG needs "
        f"an effect of {in_bulk:.2g} in the whole tissue, but {detectable[best]:.2g} within {best} and "
        f"{detectable[worst]:.2g} within {worst}. No hit in a cell type is no evidence that it is unaffected."
    )
