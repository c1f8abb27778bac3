"""Finds the factor of people's differing response to the exposure, by its spread.

A confounder is shifted in the exposed, but varies in everyone. A response, such as that to an unrecorded dose or a
tumour's purity, varies only in the exposed. Their mean response is the effect, so adjusting for it would leave none.
"""

import numpy as np
import pandas as pd
from scipy import special

from cytowas.association.corrections.auto.constants import CONCENTRATED, LEVEL, MOST, UNEVEN
from cytowas.association.corrections.auto.factor_fit import FactorFit
from cytowas.association.corrections.auto.factors import Factors
from cytowas.numerics import Flags, Floats


def response_axis(factors: Factors, fit: FactorFit) -> Floats | None:
    """The unit combination of the factors that is uneven, and acts on some CpGs but not on most; if there is one.

    A plate that holds only exposed samples is as uneven, but moves nearly every CpG, if only a little.
    """
    if (axis := _uneven_axis(factors, fit.slopes[-1])) is None:
        return None
    # The other factors count as noise, since the axis is mixed with them by chance.
    alone = fit.turned(np.linalg.svd(axis[:, None]).U).with_only(np.arange(len(axis)) == 0)
    # Half of the unmoved CpGs have a loading inside the noise's quartiles.
    unmoved = 2 * np.mean(np.abs(alone.scaled_loadings) < special.ndtri(0.75))
    return axis if unmoved > MOST and alone.peak_strength[0] > CONCENTRATED * alone.strength[0] else None


def _uneven_axis(factors: Factors, slopes: Floats) -> Floats | None:
    """The combination that follows the exposure and hardly varies on one side of it, if any does.

    Either side may be the unexposed one. A joint test is split along the principal axis of its effects.
    """
    design, columns = factors.design, factors.design.columns.to_numpy(float)
    tested = slice(-design.n_tested, None)
    exposure = columns[:, tested] @ np.linalg.lstsq(columns, factors.exposure[:, -1])[0][tested]
    # Rounding must not choose the side of a level that lies at the mean.
    exposure = ((exposure - exposure.mean()) / exposure.std()).round(9)
    residual_sds = np.sqrt(np.maximum(1 - np.vecdot(design.basis, design.basis), 1e-8))
    best, largest = None, UNEVEN
    for quiet in (exposure < 0, exposure > 0):
        axis, scores = _quietest(factors.vectors, slopes, quiet)
        sizes = np.abs(scores) / residual_sds
        if sizes[~quiet].mean() > largest * sizes[quiet].mean() and _smaller_beyond_chance(sizes, quiet):
            best, largest = axis / np.linalg.norm(axis), sizes[~quiet].mean() / sizes[quiet].mean()
    return best


def _quietest(vectors: Floats, slopes: Floats, quiet: Flags) -> tuple[Floats, Floats]:
    """Of the combinations with a slope of 1, that with the least variance in the ``quiet`` samples; and its scores.

    Each of those samples is scored by the combination found without it. A ridge keeps a direction in which they
    happen not to vary at all from counting for more than one in which they vary just little enough.
    """
    gram = vectors[quiet].T @ vectors[quiet] + quiet.mean() / UNEVEN**2 * vectors.T @ vectors
    axis, pulls = np.linalg.solve(gram, slopes), np.linalg.solve(gram, vectors.T).T
    fitted, kept = vectors @ axis, 1 - quiet * np.vecdot(vectors, pulls)
    return axis, fitted / np.maximum(kept * (slopes @ axis) + quiet * fitted**2, 1e-300)


def _smaller_beyond_chance(sizes: Floats, quiet: Flags) -> bool:
    """By the rank-sum test, which a few outliers cannot decide. The level is shared between the two sides."""
    correlation = np.corrcoef(pd.Series(sizes).rank(), quiet)[0, 1]
    return bool(correlation * np.sqrt(len(sizes) - 1) < special.ndtri(LEVEL / 2))
