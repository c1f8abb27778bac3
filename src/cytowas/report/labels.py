"""Names for some of a plot's points, set in a row or a column so that none covers another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes

from cytowas.numerics import Floats
from cytowas.report.style import GREY, short

# In points, per point of font size: a capital's width, and a line's height.
_LETTER, _LINE = 0.7, 1.3
_SMALL = 0.8
# A row that was full would leave its names far from their points.
_FULLEST = 0.9
BELOW_NAMES = 0.82
_MOST_SAMPLES = 8


def name_from_above(ax: Axes, x: Floats, y: Floats, names: Sequence[str], italic: Sequence[bool]) -> None:
    """A row along the top, with a line down to each point. It holds the first names that fit.

    Set the limits first, with no point above ``BELOW_NAMES`` of the height.
    """
    size = _SMALL * rcParams["font.size"]
    widths = np.array([len(name) + 1.5 for name in names]) * _LETTER * size / _extent(ax)[0]
    fitting = np.flatnonzero(np.cumsum(widths) <= _FULLEST).tolist()
    wanted = _in_axes(ax, x[fitting], y[fitting])[:, 0]
    knee = (ax.transScale + ax.transLimits).inverted().transform((0, BELOW_NAMES + 0.02))[1]
    ax.vlines(x[fitting], y[fitting], knee, color=GREY, linewidth=0.4, zorder=1.5)
    for i, place in zip(fitting, spread(wanted, widths[fitting]), strict=True):
        style = "italic" if italic[i] else "normal"
        _name(ax, names[i], (x[i], knee), (place, 0.95), (0.5, 0), ha="center", va="bottom", style=style)


def name_samples(ax: Axes, x: pd.Series, y: pd.Series, flagged: pd.Series) -> None:
    """Name the flagged samples that lie furthest from the rest, in a column beside them. Set the limits first."""
    known = (x.notna() & y.notna()).to_numpy()
    spots = _in_axes(ax, x[known].to_numpy(float), y[known].to_numpy(float))
    marked = np.flatnonzero(flagged[known].eq(True))
    if not len(marked):
        return
    height = _LINE * _SMALL * rcParams["font.size"] / _extent(ax)[1]
    distances = np.linalg.norm(spots[marked] - np.median(spots, axis=0), axis=1)
    marked = marked[np.argsort(-distances, kind="stable")[: min(_MOST_SAMPLES, int(1 / height))]]
    across, heights = spots[marked, 0], spread(spots[marked, 1], np.full(len(marked), height))
    on_left = across > 0.5
    columns = np.where(on_left, across[on_left].min(initial=1) - 0.08, across[~on_left].max(initial=0) + 0.08)
    for i, left, column, place in zip(marked, on_left, columns, heights, strict=True):
        # Chip and position, which tell arrays apart, come last in their names.
        whole = str(x.index[known][i])
        name = whole if len(whole) <= 20 else f"…{whole[-19:]}"
        point, side = (x[known].iloc[i], y[known].iloc[i]), "right" if left else "left"
        _name(ax, short(name), point, (column, place), (float(left), 0.5), ha=side, va="center")


def spread(wanted: Floats, sizes: Floats) -> Floats:
    """The centres nearest to those ``wanted``, in the same order, at which these sizes fit between 0 and 1."""
    if not len(wanted):
        return wanted
    order, centres = np.argsort(wanted, kind="stable"), np.empty(len(wanted))
    packed = np.cumsum(sizes[order]) - sizes[order] / 2
    centres[order] = packed + np.clip(_isotonic(wanted[order] - packed), 0, max(1 - sizes.sum(), 0))
    return centres


def _isotonic(values: Floats) -> Floats:
    """The nearest rising sequence, by its max-min formula: SciPy's takes longer to import than a figure to draw."""
    n = len(values)
    return np.array([max(min(values[a : b + 1].mean() for b in range(i, n)) for a in range(i + 1)) for i in range(n)])


def _name(
    ax: Axes, name: str, point: tuple[float, float], at: tuple[float, float], edge: tuple[float, float], **text: str
) -> None:
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 2, "shrinkB": 0, "relpos": edge}
    # Unless told not to, Matplotlib searches for where the line leaves the text's box, which is slow.
    line |= {"patchA": None}
    size = _SMALL * rcParams["font.size"]
    note = ax.annotate(name, point, at, textcoords="axes fraction", arrowprops=line, fontsize=size, zorder=1.5)
    note.set(in_layout=False, **text)


def _in_axes(ax: Axes, x: Floats, y: Floats) -> Floats:
    ax.autoscale_view()
    return (ax.transScale + ax.transLimits).transform(np.column_stack([x, y]))


def _extent(ax: Axes) -> Floats:
    """The axes' width and height in points, before the layout has settled them."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi
