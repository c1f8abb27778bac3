"""The look of every plot, and turning a plot into part of a page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cytowas.numerics import Floats, Integers

BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#9AA0A6", "#202124"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then Tol's.
_COLOURS = [
    BLUE,
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    ORANGE,
    "#F0E442",
    "#332288",
    "#882255",
    "#999933",
    "#44AA99",
    "#555555",
]
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "cytowas",
}


def colours(n: int) -> list[Any]:
    """``n`` distinct colours."""
    return list(_COLOURS[:n] if n <= len(_COLOURS) else mpl.colormaps["turbo"](np.linspace(0.03, 0.97, n)))


def axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    """The user's axes, or new ones that pyplot and notebooks will show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained", figsize=inches)[1]


def strength(p: ArrayLike) -> Floats:
    """Where p-values lie on an axis of −log₁₀ p, which has no room for 0."""
    return -np.log10(np.maximum(np.asarray(p, float), 1e-300))


def points(
    ax: Axes, x: Floats, y: Floats, colour: str, size: float = 2.4, label: str | None = None, cells: int = 300
) -> None:
    """Draw a point for each of very many CpGs."""
    shown = _visible(x, y, cells)
    ax.plot(x[shown], y[shown], "o", color=colour, markersize=size, markeredgewidth=0, rasterized=True, label=label)


def _visible(x: Floats, y: Floats, cells: int) -> Integers:
    """One finite point from each cell of a fine grid: a million points look the same, and draw quickly."""
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) < cells:
        return finite
    column, row = (((v - v.min()) / (np.ptp(v) or 1) * (cells - 1)).astype(int) for v in (x[finite], y[finite]))
    grid = np.full(cells * cells, -1)
    grid[column * cells + row] = finite
    return grid[grid >= 0]


def as_image(panels: tuple[Callable[[Axes], object], ...], size: tuple[float, float]) -> str:
    """Draw panels side by side, ``size`` in inches, and return an SVG data address."""
    # The user's own Matplotlib settings must not reach the page.
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, so it does not matter which characters Matplotlib's font has.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(size, layout="constrained")
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", dpi=220, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def short(label: object, most: int = 24) -> str:
    """A user's label for a plot: cut to fit, and escaped so that Matplotlib does not read it as mathematics."""
    return cut(label, most).replace("$", r"\$")


def cut(label: object, most: int) -> str:
    """A label on one line of at ``most`` so many characters."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
