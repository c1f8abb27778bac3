"""Adjusts for a recorded batch that is confounded with the exposure, at the cost of one degree of freedom.

With the exposure's batch means as a covariate, its effect is the one within batches, exactly as with an indicator for
every batch (Mundlak 1978). That covariate's coefficient is the difference between the effects estimated between and
within batches. True effects cancel in it, so its variance over CpGs shows whether the batch matters.
"""

from functools import partial

import numpy as np
import pandas as pd

from cytowas.association.corrections.auto.constants import MOST_CPGS, NEGLIGIBLE
from cytowas.association.study import Study
from cytowas.association.study_checks.batches import confounded_batches
from cytowas.association.study_checks.recorded import as_columns
from cytowas.design.model_matrix import Covariates, Design
from cytowas.matrix.blocks import BlockMatrix
from cytowas.matrix.sampling import sample_cpgs
from cytowas.methods import Citation
from cytowas.numerics import Floats
from cytowas.numerics.least_squares import directions_outside, fit_rows

MUNDLAK = Citation(
    "Mundlak 1978", "Mundlak Y. On the pooling of time series and cross section data. Econometrica 1978;46:69–85."
)


def batch_covariates(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Covariates for the confounded batches that show in the methylation, and for those that do not."""
    design, every = study.design, study.design
    added, left_out = pd.DataFrame(index=design.samples), pd.DataFrame(index=design.samples)
    for batch in confounded_batches(design, study.sheet):
        within = directions_outside(as_columns(batch.labels.to_frame()), every.null_basis)[0]
        # Only those combinations of the tested columns that also vary within batches can be adjusted.
        turn, correlations, _ = np.linalg.svd(within.T @ every.basis[:, -every.n_tested :], full_matrices=False)
        means = within @ turn[:, (correlations > 1e-6) & (correlations < 1 - 1e-6)]
        if not 0 < means.shape[1] < every.residual_df - 1:
            continue
        names = [f"{batch.labels.name} means of {design.tested}{f' {i + 1}' * (i > 0)}" for i in range(means.shape[1])]
        signs = np.where(design.exposure @ means < 0, -1.0, 1.0)
        columns = pd.DataFrame(means * signs / means.std(axis=0, ddof=1), design.samples, names)
        every = every.adjusted_for(Covariates(columns))
        if _added_variance(sample_cpgs(study.outcome, MOST_CPGS), design, means) > NEGLIGIBLE:
            design, added = design.adjusted_for(Covariates(columns)), added.join(columns)
        else:
            left_out = left_out.join(columns)
    return added, left_out


def _added_variance(matrix: BlockMatrix, design: Design, means: Floats) -> float:
    """What the batch adds to the variance of the effects if it is not adjusted for, in units of their noise: a²τ²."""
    directions, weights = directions_outside(means, design.basis)
    odds = np.square(design.basis[:, -design.n_tested :].T @ means @ weights).mean(axis=0)
    fits = matrix.select_samples(design.samples).stack(partial(fit_rows, basis=np.hstack([design.basis, directions])))
    squares = fits.coordinates[fits.rss > 0, design.basis.shape[1] :] ** 2
    # Each square's share of the residual sum of squares has the mean 1 / df if the batch has no effect.
    shares = squares / (fits.rss[fits.rss > 0] + squares.sum(axis=1))[:, None]
    return float(odds @ ((shares * (fits.df[fits.rss > 0, None] + len(odds))).mean(axis=0) - 1)) if len(shares) else 0.0
