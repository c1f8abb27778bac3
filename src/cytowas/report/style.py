"""The look of every plot, and turning a plot into part of a page."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cytowas.numerics import Floats, Integers
from cytowas.report.layout import Row

BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#9AA0A6", "#202124"
SKY, PALE, GREEN = "#56B4E9", "#C8CCD0", "#009E73"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then Tol's.
_COLOURS = [
    BLUE,
    "#E69F00",
    GREEN,
    "#CC79A7",
    SKY,
    ORANGE,
    "#F0E442",
    "#332288",
    "#882255",
    "#999933",
    "#44AA99",
    "#555555",
]
SMALLEST_P = 1e-300
"""Smaller p-values lose their digits, and then become 0."""
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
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
    # NumPy asks a Series for attributes that pandas looks for in the index, after hashing every CpG's name.
    values = p.to_numpy(float) if isinstance(p, pd.Series) else np.asarray(p, float)
    return -np.log10(np.maximum(values, SMALLEST_P))


def points(
    ax: Axes,
    x: Floats,
    y: Floats,
    colour: str,
    size: float = 2.4,
    label: str | None = None,
    cells: tuple[int, int] = (300, 300),
) -> None:
    """Draw a point for each of very many CpGs. The ``cells`` across and up should be a third of a point wide."""
    shown = _visible(x, y, *cells)
    ax.plot(x[shown], y[shown], "o", color=colour, markersize=size, markeredgewidth=0, rasterized=True, label=label)


def _visible(x: Floats, y: Floats, across: int, up: int) -> Integers:
    """One finite point from each cell of a fine grid: a million points look the same, and draw quickly."""
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) < up:
        return finite
    column, row = (
        ((v - v.min()) * ((n - 1) / (np.ptp(v) or 1))).astype(int) for v, n in ((x[finite], across), (y[finite], up))
    )
    grid = np.full(across * up, -1)
    grid[column * up + row] = finite
    return grid[grid >= 0]


def outlines(ax: Axes, x: ArrayLike, y: ArrayLike, colour: Any, width: float, **look: Any) -> PolyCollection:
    """Draw a line or polygon through each row of ``x`` and ``y``. As one object they cost as little as one line."""
    look = {"facecolor": "none", "zorder": 3, "joinstyle": "miter", **look}
    shapes = PolyCollection(list(np.dstack(np.broadcast_arrays(x, y))), edgecolor=colour, linewidth=width, **look)
    ax.add_collection(shapes)
    return shapes


def box_corners(centres: Floats, width: float, low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    """The x and y of each box's corners (boxes × 4), the lower two first."""
    return centres[:, None] + width / 2 * np.array([-1, 1, 1, -1]), np.column_stack([low, low, high, high])


@contextmanager
def drawn(
    panels: tuple[Callable[[Axes], object], ...], size: tuple[float, float], settings: dict[Any, Any] | None = None
) -> Iterator[Figure]:
    """Panels side by side in the house style, ``size`` in inches. Save the figure inside the block."""
    # The user's own Matplotlib settings must not reach the page.
    with style.context(["default", _STYLE, settings or {}]), warnings.catch_warnings():
        # A browser draws a page's text itself, so it does not matter which characters Matplotlib's font has.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Row(size)
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax)
        yield figure


def as_image(panels: tuple[Callable[[Axes], object], ...], size: tuple[float, float]) -> str:
    """The same as an SVG data address."""
    with drawn(panels, size) as figure:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", dpi=220, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def titled(ax: Axes, title: str) -> Axes:
    """Give axes a title, unless they have one."""
    if not any(ax.get_title(side) for side in ("left", "center", "right")):
        ax.set_title(wrapped(ax, title, 1.15))
    return ax


def wrapped(ax: Axes, text: str, size: float = 1.0) -> str:
    """Text on up to three lines that fit the axes' width, at ``size`` times the usual font."""
    letters = int(ax.bbox.width * 72 / ax.figure.dpi / (0.56 * size * mpl.rcParams["font.size"]))
    letters = max(letters, 12)
    # Lines of about equal length leave no word on its own.
    even = min(len(text) // (len(text) // letters + 1) + 8, letters) if len(text) > letters else letters
    return textwrap.fill(text, even, max_lines=3, placeholder="…").replace("$", r"\$")


def short(label: object, most: int = 24) -> str:
    """A user's label for a plot: cut to fit, and escaped so that Matplotlib does not read it as mathematics."""
    return cut(label, most).replace("$", r"\$")


def cut(label: object, most: int) -> str:
    """A label on one line of at ``most`` so many characters."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def p_in_words(p: float) -> str:
    """Such as p = 0.013 or p = 4.2 × 10⁻⁹."""
    if p >= 1e-3:
        return f"p = {p:.2g}"
    if p <= SMALLEST_P:
        return "p < 10⁻³⁰⁰"
    mantissa, exponent = f"{p:.1e}".split("e-")
    return f"p = {mantissa.removesuffix('.0')} × 10⁻{exponent.lstrip('0').translate(_RAISED)}"
