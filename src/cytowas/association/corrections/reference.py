"""Adjusts for cell fractions estimated from a panel."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from cytowas import journal
from cytowas.association.declaration import FRACTION_OPTIONS, LINEAR_MODEL_OPTIONS, Correction
from cytowas.association.study import Adjustment, Study
from cytowas.deconvolution.catalogue import PanelSource, candidates, choose, load_panel
from cytowas.deconvolution.composition import Composition, estimate_composition
from cytowas.deconvolution.panel import Panel
from cytowas.design.model_matrix import Covariates, Design
from cytowas.errors import counted, listing
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.reuse import of_samples, reused
from cytowas.methods import Statement
from cytowas.numerics.least_squares import independent_columns
from cytowas.options import Method, is_auto

_ROUNDING = 0.01
"""The most that the sum of a complete set of measured fractions varies, as an SD."""
DECLARATION = Correction(
    options=(*FRACTION_OPTIONS, *LINEAR_MODEL_OPTIONS), joint_tests=True, depends_on_exposure=False
)


def correct(study: Study) -> Adjustment:
    """Add the fractions to the model."""
    if study.fractions is not None:
        fractions = study.fractions
        if fractions.sum(axis=1, skipna=False).std() > _ROUNDING:
            # A type that was not measured is the baseline already. Dropping another would leave the two confounded.
            return _adjust_for_fractions(fractions, "the given cell fractions", study.design, None)
        return _adjust_for_fractions(fractions, "the given cell fractions", study.design, fractions.mean().idxmax())
    return adjust_for(estimate(study), study.design)


def followed_by(correct: Callable[[Study], Adjustment], study: Study, fractions: Adjustment) -> Adjustment:
    """The ``fractions``, and what another correction adds to the model that has them as covariates."""
    design = study.design.adjusted_for(fractions.covariates)
    then = correct(replace(study, matrix=of_samples(study.matrix, design.samples), design=design))
    clashes = {name: f"{name} fraction" for name in then.covariates.values}
    values = fractions.covariates.values.rename(columns=clashes).join(then.covariates.values)
    return replace(
        then,
        covariates=replace(then.covariates, values=values),
        summary=f"{fractions.summary} {then.summary}",
        methods=fractions.methods + then.methods,
        composition=fractions.composition,
    )


def estimate(study: Study) -> Composition:
    """The study's cell fractions, by its panel and estimator."""
    return reused(_estimate, study.betas, study.panel, study.method)


def _estimate(betas: BlockMatrix, panel: PanelSource, method: Method) -> Composition:
    return estimate_composition(betas, choose(candidates(panel), betas.cpgs), method)


def panel_or(study: Study, default: str) -> Panel:
    """The user's panel, or else a correction's own from the catalogue."""
    return load_panel(default if is_auto(study.panel) else study.panel)


def adjust_for(composition: Composition, design: Design) -> Adjustment:
    """Estimated fractions as covariates."""
    fractions, source = composition.fractions, f"cell fractions from {composition.panel.name}"
    adjustment = _adjust_for_fractions(fractions, source, design, fractions.mean().idxmax())
    return replace(adjustment, methods=(*composition.methods, *adjustment.methods), composition=composition)


def _adjust_for_fractions(fractions: pd.DataFrame, source: str, design: Design, left_out: Hashable) -> Adjustment:
    """All types but the one ``left_out``, if any, and those that add nothing to the model."""
    others = fractions if left_out is None else fractions.drop(columns=left_out)
    baseline = "the unlisted remainder" if left_out is None else left_out
    estimated = others.notna().all(axis=1).to_numpy()
    n_known = design.columns.shape[1] - design.n_tested
    useful = list(range(others.shape[1]))
    # In a study too small for them all, the design's own check gives the counts.
    if estimated.sum() > n_known + others.shape[1]:
        both = np.hstack([design.columns.iloc[:, :n_known], others.round(12)])[estimated]
        useful = [position - n_known for position in independent_columns(both) if position >= n_known]
    if len(idle := others.columns.delete(useful)):
        journal.note(f"Left {listing(idle, 20)} out of the model: the same in every sample, or already in it.")
    journal.count("samples_without_fractions", (~estimated).sum())
    if not estimated.all():
        journal.warn(
            f"Left out {counted((~estimated).sum(), 'sample')} with no fractions: "
            f"{listing(fractions.index[~estimated])}."
        )

    used = others.iloc[:, useful]
    statement = Statement(
        f"The fractions of {listing(used.columns, 99)} entered the model as covariates, with {baseline} as the baseline"
    )
    summary = f"Adjusted for {source}, with {baseline} as the baseline type."
    return Adjustment(Covariates(used), summary, (statement,))
