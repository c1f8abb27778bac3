"""The latent factors of the default correction: what each is, and what became of it."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytowas.association.analysis import FDR, Analysis
from cytowas.association.corrections.auto.decision import ADJUSTED, OWN, WEAK
from cytowas.report.page import Plot, Section, Table
from cytowas.report.style import cut

_SHOWN = 12
_ROLES = {
    OWN: (
        f"A factor marked “{OWN}” is left out of p. People differ in how strongly they show an effect, which makes "
        "factors of the effect itself, and adjusting for those would erase it. Here the factors together follow the "
        "exposure, so those that share in that are left out unless a recorded source accounts for them. A hidden batch "
        "can look the same: a hit in p but not in p_strict is real only if there is none."
    ),
    WEAK: f"A factor marked “{WEAK}” is left out of p, because adjusting for it would add more error than it removes.",
}


def factor_sections(analysis: Analysis) -> list[Section]:
    """One section, if there are factors."""
    strict, adjusted = analysis.adjustment.strict, analysis.adjusted
    if strict is None or strict.table.empty:
        return []
    # Of many factors, show those that matter most to the results: the ones that follow the exposure.
    shown = strict.table.nlargest(_SHOWN, "r2:exposure")
    which = "Latent factors"
    if len(strict.table) > _SHOWN:
        which = f"The {_SHOWN} factors that follow the exposure most; factors.csv has all {len(strict.table)}"
    roles = strict.table["role"]
    reading = (
        "Latent factors are patterns of variation that many CpGs share and the model does not explain. The column p is "
        f"adjusted for {(roles == ADJUSTED).sum()} of the {len(roles)} that were found, and p_strict for all. Their "
        f"hits at a false discovery rate of {FDR} number {adjusted.n_hits:,} and {adjusted.n_strict_hits:,}."
    )
    left_out = [text for role, text in _ROLES.items() if (roles == role).any()]
    plot = Plot(
        (partial(plot_factors, factors=shown),),
        f"{which}. A cell is the percentage of the factor's variance that a variable explains: for all but the "
        "exposure, beyond the model and beyond chance.",
        height=1.2 + 0.2 * len(shown),
    )
    names = {"source": "Source", "role": "Role in p", "strength": "Strength"}
    table = Table(
        shown[list(names)].rename(columns=names).rename_axis("Factor"),
        "The same factors. A source is whatever explains over half of one. Strength is the factor's sum of squares at "
        "a typical CpG, over that CpG's residual variance.",
    )
    return [Section("Latent factors", [reading, *left_out, plot, table])]


def plot_factors(ax: Axes, factors: pd.DataFrame) -> Axes:
    """Each factor against the exposure, the cell fractions and the batches."""
    shares = factors.filter(regex="^r2:")
    # A variable that is in the model explains nothing beyond it.
    shares = shares.loc[:, (shares > 0).any() | (shares.columns == "r2:exposure")]
    ax.imshow(shares.to_numpy(float), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares.to_numpy(float)):
        ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color="white" if share > 0.5 else "black")
    ax.set_xticks(range(shares.shape[1]), [cut(name.removeprefix("r2:"), 18) for name in shares.columns])
    ax.set_yticks(range(len(shares)), [f"{name} ({role})" for name, role in factors["role"].items()])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.grid(visible=False)
    return ax
