"""Plots of array quality. A sample has one colour and shape throughout, by its status."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from cytowas.numerics import Floats
from cytowas.preprocessing.quality.controls import THRESHOLDS
from cytowas.preprocessing.quality.decisions import DIM
from cytowas.report.labels import name_samples
from cytowas.report.style import BLUE, GREY, INK, ORANGE, short

_LOOKS = {"pass": (BLUE, "o"), "check": ("#E69F00", "D"), "unusable": (ORANGE, "X")}
_MANY = 300


def plot_intensities(ax: Axes, qc: pd.DataFrame) -> Axes:
    """Median unmethylated against methylated signal, with minfi's line for a dim sample."""
    _samples(ax, qc["m_median"], qc["u_median"], qc["status"])
    ax.axline((DIM, DIM), slope=-1, color=INK, linestyle="--", linewidth=0.8)
    ax.set(xlabel="Methylated, log₂ median", ylabel="Unmethylated, log₂ median")
    name_samples(ax, qc["m_median"], qc["u_median"], qc["status"] == "unusable")
    _legend(ax)
    return ax


def plot_densities(ax: Axes, curves: pd.DataFrame, status: pd.Series) -> Axes:
    """Each sample's distribution of beta values."""
    for name, (colour, _) in _LOOKS.items():
        lines = [np.column_stack([curves.columns, row]) for row in curves[status == name].to_numpy()]
        opacity = float(np.clip(10 / max(len(lines), 1), 0.05, 0.8))
        ax.add_collection(LineCollection(lines, color=colour, linewidth=0.8, alpha=opacity, rasterized=len(lines) > 50))
    unusable = status == "unusable"
    highest = (curves if unusable.all() else curves[~unusable]).to_numpy().max(initial=1)
    ax.set(xlim=(0, 1), ylim=(0, 1.1 * highest), xlabel="Beta value", ylabel="Density")
    return ax


def plot_ranked(ax: Axes, values: pd.Series, status: pd.Series, label: str, limits: tuple[float, ...]) -> None:
    """A measure from its lowest sample to its highest, with its limits. The few samples past one are named."""
    ranks = values.rank(method="first")
    _samples(ax, ranks, values, status)
    for limit, style in zip(limits, ("--", ":"), strict=False):
        ax.axhline(limit, color=INK, linestyle=style, linewidth=0.8)
    top = max(values.max(), *limits, 0.01)
    ax.set(ylim=(-0.03 * top, 1.12 * top), xlabel="Samples, in order", ylabel=label)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    name_samples(ax, ranks, values, (values > min(limits)) & (status != "pass"))


def plot_genotypes(ax: Axes, qc: pd.DataFrame, limit: float) -> None:
    """Each sample's distance to the most similar other."""
    plot_ranked(ax, qc["genotype_distance"], qc["status"], "Distance to nearest genotype", (limit,))
    for text in list(ax.texts):
        text.remove()


def plot_sex(ax: Axes, qc: pd.DataFrame) -> None:
    """The signal on Y relative to X, by the sex in the sheet."""
    qc = qc[qc["predicted_sex"].notna()]
    stated = qc.get("stated_sex", pd.Series("", qc.index)).fillna("")
    looks = (
        ("F", "Stated female", "#CC79A7", "o"),
        ("M", "Stated male", "#009E73", "s"),
        ("", "Not stated", GREY, "o"),
    )
    for sex, label, colour, marker in looks:
        if len(rows := qc[stated == sex]):
            ax.plot(rows["x_median"], rows["y_signal"], marker, color=colour, markersize=4, label=label)
    women, men = (qc["y_signal"][qc["predicted_sex"] == sex] for sex in ("F", "M"))
    if women.max() < men.min():
        ax.axhline((women.max() + men.min()) / 2, color=INK, linestyle="--", linewidth=0.8)
    ax.update_datalim([(qc["x_median"].iloc[0], 0), (qc["x_median"].iloc[0], 1)])
    ax.autoscale_view()
    ax.set(xlabel="X, log₂ median", ylabel="Y over X, above background")
    if "sex_mismatch" in qc:
        name_samples(ax, qc["x_median"], qc["y_signal"], qc["sex_mismatch"])
    _legend(ax)


def plot_controls(ax: Axes, qc: pd.DataFrame, metrics: list[str]) -> None:
    """Each of Illumina's metrics as a multiple of its limit."""
    ratios = (qc[metrics] / pd.Series(THRESHOLDS)[metrics]).clip(0.01, 1000)
    rows = np.add.outer(np.linspace(-0.25, 0.25, len(qc) + 2)[1:-1], np.arange(len(metrics)))
    status = pd.Series(np.repeat(qc["status"].to_numpy(), len(metrics)))
    _samples(ax, pd.Series(ratios.to_numpy().ravel()), pd.Series(rows.ravel()), status)
    ax.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    labels = [name.replace("_bkg", ", background").replace("_", " ").capitalize() for name in metrics]
    labels = [label.replace(" ii", " II").replace(" i ", " I ") for label in labels]
    ax.set_yticks(range(len(metrics)), labels, fontsize=8)
    ax.set(xscale="log", xlabel="Metric over Illumina's limit", ylim=(len(metrics) - 0.4, -0.6))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)


def plot_cross_validation(ax: Axes, errors: Floats, title: str) -> None:
    """The error of functional normalisation's regression, by the number of components."""
    shares = 100 * errors / errors[0]
    ax.plot(shares, "o-", color=BLUE, markersize=3, linewidth=1)
    ax.plot(errors.argmin(), shares.min(), "o", color=INK, markersize=9, fillstyle="none")
    ax.set(xlabel="Components", ylabel="Cross-validated error (%)", ylim=(0, min(1.1 * shares.max(), 200)))
    ax.set_title(short(title))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _samples(ax: Axes, x: pd.Series, y: pd.Series, status: pd.Series) -> None:
    many = len(x) > _MANY
    for name, (colour, marker) in _LOOKS.items():
        if (rows := (status == name).to_numpy()).any():
            size = (2 if many and name == "pass" else 4) + 2 * (marker == "X")
            look = {"color": colour, "markersize": size, "markeredgewidth": 0, "rasterized": many}
            ax.plot(x[rows], y[rows], marker, label=name.capitalize(), **look)  # type: ignore[arg-type]


def _legend(ax: Axes) -> None:
    ax.legend(fontsize=7, handletextpad=0.1, columnspacing=1, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
