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
from cytowas.association.study_checks.batches import batch_means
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
    design = study.design
    added, left_out = pd.DataFrame(index=design.samples), pd.DataFrame(index=design.samples)
    for columns in batch_means(study.design, study.sheet):
        if _added_variance(sample_cpgs(study.outcome, MOST_CPGS), design, columns.to_numpy()) > NEGLIGIBLE:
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
