"""The latent factors of the default correction: what each is, and what became of it."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.association.analysis import FDR, Analysis
from cytowas.association.corrections.auto.decision import ADJUSTED
from cytowas.report.page import Plot, Section, Table
from cytowas.report.style import cut

_SHOWN = 20


def factor_sections(analysis: Analysis) -> list[Section]:
    """One section, if there are factors."""
    strict, adjusted = analysis.adjustment.strict, analysis.adjusted
    if strict is None or strict.table.empty:
        return []
    # Of many factors, show those that matter most to the results: the ones that follow the exposure.
    shown = strict.table[strict.table["r2:exposure"].rank(ascending=False, method="first") <= _SHOWN]
    which = f"The {len(shown)} of {len(strict.table)} factors that follow the exposure most. " * (
        len(strict.table) > _SHOWN
    )
    reading = (
        f"The column p is adjusted for {(strict.table['role'] == ADJUSTED).sum()} of {len(strict.table)} factors and "
        f"has {adjusted.n_hits:,} hits at a false discovery rate of {FDR}; p_strict is adjusted for all and has "
        f"{adjusted.n_strict_hits:,}. People differ in how strongly they show an effect, which makes a factor of the "
        "effects themselves. A factor that closely follows the exposure therefore counts as its own, unless a recorded "
        "source accounts for it. A hidden batch can look the same: a hit in p but not in p_strict rests on there being "
        "none."
    )
    plot = Plot(
        (partial(plot_factors, factors=shown),),
        f"{which}The percentage of each factor that each variable explains. For all but the exposure, that is beyond "
        "the model and beyond chance, so it is 0 for a variable in the model.",
        height=1.2 + 0.2 * len(shown),
    )
    names = {"source": "Source", "role": "Role in p", "strength": "Strength"}
    table = Table(
        shown[list(names)].rename(columns=names).rename_axis("Factor"),
        "Strength is the variance of a typical CpG's loading, in units of its noise; adjusting pays from 1.",
    )
    return [Section("Latent factors", [reading, plot, table])]


def plot_factors(ax: Axes, factors: pd.DataFrame) -> Axes:
    """Each factor against the exposure, the cell fractions and the batches."""
    shares = factors.filter(regex="^r2:")
    ax.imshow(shares.to_numpy(float), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares.to_numpy(float)):
        ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color="white" if share > 0.5 else "black")
    ax.set_xticks(range(shares.shape[1]), [cut(name.removeprefix("r2:"), 18) for name in shares.columns])
    ax.set_yticks(range(len(shares)), [f"{name} ({role})" for name, role in factors["role"].items()])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.grid(visible=False)
    return ax
