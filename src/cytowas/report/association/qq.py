"""Quantile-quantile plots of p-values."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from cytowas.numerics import Floats
from cytowas.numerics.significance import inflation
from cytowas.report.style import BLUE, INK, ORANGE, colours, points, strength

_POINTS = 15_000


def null_band(n: int) -> tuple[Floats, Floats, Floats]:
    """On the scale of −log₁₀ p: some expected values of ``n`` independent null p-values, and their 95% limits."""
    ranks = np.unique(np.geomspace(1, n, 100).round())
    low, high = (-np.log10(special.betaincinv(ranks, n + 1 - ranks, q)) for q in (0.025, 0.975))
    return -np.log10((ranks - 0.5) / n), low, high


def plot_p_values(ax: Axes, studies: Mapping[str, Floats]) -> Axes:
    """Observed against expected p-values, with the band that holds 95% of independent null ones."""
    studies = {name: p[~np.isnan(p)] for name, p in studies.items()}
    null, low, high = null_band(max(map(len, studies.values())))
    ax.fill_between(null, low, high, color="#E8EAED", linewidth=0)
    ax.plot(null, null, color=INK, linewidth=0.8)
    palette = [ORANGE, BLUE][-len(studies) :] if len(studies) <= 2 else colours(len(studies))
    for (name, p), colour in zip(studies.items(), palette, strict=True):
        # Past the first thousand, points lie so close that some of them draw the same curve.
        shown = np.unique(np.geomspace(1, len(p), _POINTS).round().astype(int)) - 1 if len(p) else np.arange(0)
        expected, observed = -np.log10((shown + 0.5) / len(p)), strength(np.sort(p)[shown])
        points(ax, expected, observed, colour, label=f"{name} (λ = {inflation(p):.2f})")
    ax.set(xlabel="Expected −log₁₀ p", ylabel="Observed −log₁₀ p")
    # Where many p-values are at the floor, the curves rise at once and leave room only below them.
    curves = np.concatenate([line.get_xydata() for line in ax.lines[-len(studies) :]])
    across, up = (curves / np.maximum(curves.max(axis=0, initial=0), 1)).T
    legend = ax.legend(loc="upper left", markerscale=2.5, handletextpad=0.1)
    if ((across < 0.55) & (up > 0.75)).any():
        legend.set(loc="lower right", bbox_to_anchor=(1, 0.07))
    return ax
