"""Whether the cohorts report their effects on one scale, and with one sign.

Honest cohorts differ in size, in the exposure's spread and in their true effects, and some find nothing. So a
cohort is judged by what none of those can produce. ``validation/meta.py`` measures both kinds of error.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cytowas.errors import listing
from cytowas.numerics import Floats
from cytowas.summaries.meta.cohorts import Cohorts
from cytowas.summaries.meta.pooling import Estimate, pool

# Factors between two cohorts' standard errors at equal n. An exposure held by 3% of people, not half, gives 3.
_USUAL = 3.0
# M-values are at least 5.8 times beta values in slope, days 7 times weeks, and months 12 times years.
_OTHER_UNITS = 5.0
# Percentages give 100. So can honest cohorts' unknown sizes give 10, which with the usual 3 makes this.
_NEVER_HONEST = 30.0
# A reversed cohort has a slope of −1, or as little as −0.5 because effects at hits are overestimated.
_OPPOSITE = -1 / 3
# A one-sided normal tail of 1 in 2,000.
_CLEAR = 3.3
# The mean correlation allowed between hits' noise, beyond what all CpGs share. Neighbours and SNPs give about 0.01.
_HIT_CORRELATION = 0.1


class Finding(NamedTuple):
    """Something to say about a cohort."""

    cohort: str
    text: str
    stops: bool = False


class Slope(NamedTuple):
    """One study's effects regressed on another's, at the CpGs where that other has clear associations."""

    value: float
    se: float
    """If the CpGs' noise is correlated at 0.1."""
    strongest: float
    """The study's mean z in the other's direction at the ten strongest hits. However correlated their noise is, its
    SD is at most 1."""
    shared: float
    """The same slope at the other CpGs. Confounding that both studies have, like cell composition, shows here."""
    hits: int
    least: float
    """The smallest slope that equal true effects could give, since effects selected as hits are overestimated."""


def slope_at_hits(study: Estimate, reference: Estimate, threshold: float) -> Slope:
    """The slope is NaN if ``reference`` has no CpG whose z is past the ``threshold``."""
    both = ~np.isnan(study.se + reference.se)
    # In units of the study's standard errors, its z-scores are ``expected`` plus noise with an SD of 1.
    z, expected, strength = study.z[both], reference.effect[both] / study.se[both], np.abs(reference.z[both])
    hits = strength > threshold
    if not hits.any():
        return Slope(np.nan, np.nan, np.nan, np.nan, 0, np.nan)
    # Ratios of sums, which one huge effect cannot dominate as it would least squares.
    aligned, sizes = z * np.sign(expected), np.abs(expected)
    size, least = sizes[hits].mean(), 1 - _CLEAR / strength[hits].mean()
    se = np.sqrt(_HIT_CORRELATION + (1 - _HIT_CORRELATION) / hits.sum()) / size
    strongest = aligned[hits][np.argsort(-strength[hits])[:10]].mean()
    shared = aligned[~hits].sum() / max(sizes[~hits].sum(), 1e-300)
    return Slope(aligned[hits].mean() / size, se, strongest, shared, hits.sum(), least)


def _bonferroni(cohorts: Cohorts) -> float:
    return -special.ndtri(0.025 / len(cohorts.cpgs))


def compare_scales(cohorts: Cohorts, n: Floats, sample: slice) -> tuple[Floats, list[Finding]]:
    """Each cohort's standard errors relative to the middle cohort's at equal n, and what is wrong with them.

    Other units multiply effects and errors alike; a narrow exposure widens only the errors. So where errors differ
    by a factor, the effects at the hits tell which it is. Without hits, only a large factor can.
    """
    logs = pd.DataFrame(np.log(cohorts.estimates.se[:, sample].T))
    levels = logs.sub(logs[logs.count().idxmax()], axis=0).median().to_numpy()
    levels = levels + np.log(pd.Series(n).fillna(pd.Series(n).median()).fillna(1).to_numpy()) / 2
    # The middle cohort is the one nearest all others, and of two the earlier.
    middle = int(np.argmin(pd.DataFrame(np.abs(levels[:, None] - levels)).mean().fillna(np.inf).round(9)))
    ratios = np.exp(levels - levels[middle])
    factors, findings = np.maximum(ratios, 1 / ratios), []
    usual = factors < _USUAL
    for row in np.flatnonzero(factors >= _USUAL):
        name, factor, n_known = cohorts.names[row], factors[row], not np.isnan(n[row] + n[middle])
        pair = cohorts.estimates.of(row), pool(cohorts.estimates.of(usual))
        # The one with the wider errors is regressed on the other, which has the hits if their scale is the same.
        slope = slope_at_hits(*(pair if ratios[row] > 1 else pair[::-1]), _bonferroni(cohorts))
        size, margin = abs(slope.value), _CLEAR * slope.se
        rescaled = size > max(np.sqrt(factor), 1 + margin)
        same_scale = size < min(np.sqrt(factor), factor * slope.least - margin) and factor < _NEVER_HONEST
        others = listing(np.array(cohorts.names)[usual], 3)
        text = f"The standard errors of {name} are {ratios[row]:.3g} times those of {others}"
        text += " at equal n" if n_known else ""
        if rescaled or (factor >= (_OTHER_UNITS if n_known else _NEVER_HONEST) and not same_scale):
            text += (
                f"{', and its effects differ likewise' if rescaled else ''}, so it seems to be on another scale. For "
                f"percentages or other units of the exposure, give {name} the exact factor (near "
                f"{1 / ratios[row]:.3g}) with --rescale. M-values cannot be converted: ask for a new analysis."
            )
            findings.append(Finding(name, text, stops=True))
        elif n_known:
            reason = "Its effects do not differ likewise" if same_scale else "Check its units"
            findings.append(Finding(name, f"{text}. {reason}; the exposure may vary more in one than in another."))
    return ratios, findings


def compare_signs(cohorts: Cohorts) -> tuple[Floats, list[Finding]]:
    """Each cohort's slope on all the others at their hits, and which cohorts have their sign reversed.

    A large reversed cohort would outweigh the others in a pooled estimate. So the cohorts are first divided in two
    by the leading eigenvector of their agreement, and each of the smaller side is compared with the larger.
    """
    rows, scores = np.arange(len(cohorts.names)), np.nan_to_num(cohorts.estimates.z)
    threshold, squares = _bonferroni(cohorts), (scores**2).sum(axis=0)
    strongest = scores[:, squares >= np.quantile(squares, max(min(0.999, 1 - 30 / len(squares)), 0))]
    agreement = strongest @ strongest.T
    sides = np.linalg.eigh(agreement - np.diag(np.diag(agreement)))[1][:, -1] >= 0
    larger = sides == (sides[0] if 2 * sides.sum() == len(rows) else 2 * sides.sum() > len(rows))
    findings = []
    for row in rows[~larger]:
        pair = cohorts.estimates.of(row), pool(cohorts.estimates.of(larger))
        name, others = cohorts.names[row], listing(np.array(cohorts.names)[larger], 3)
        # The side with fewer hits may have them by chance.
        slope = max(
            slope_at_hits(*pair, threshold), slope_at_hits(*pair[::-1], threshold), key=lambda slope: slope.hits
        )
        if slope.value < min(_OPPOSITE, -_CLEAR * slope.se):
            stops = slope.strongest < -_CLEAR or slope.value < slope.shared - _CLEAR * slope.se
            text = (
                f"The effects of {name} are opposite to those of {others} at the strongest CpGs, so one side "
                f"{'has' if stops else 'may have'} its sign reversed. Check which group is the baseline; to "
                f"reverse {name}, give it the factor -1 with --rescale."
            )
            findings.append(Finding(name, text, stops))
    # No pooled z can exceed the root of its cohorts' summed squares, so the other CpGs hold no hit.
    strong = cohorts.estimates.of(cpgs=squares > threshold**2)
    slopes_on_rest = [slope_at_hits(strong.of(row), pool(strong.of(rows != row)), threshold) for row in rows]
    return np.array([slope.value for slope in slopes_on_rest]), findings
