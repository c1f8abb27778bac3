"""A figure of panels side by side, whose margins fit their text.

Matplotlib's constrained layout gives the same margins, but it chooses and measures every tick about ten times and
draws the figure twice, which is half of what a report costs. A single row of panels needs one measurement.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator
from matplotlib.transforms import ScaledTranslation

from cytowas.numerics import Floats

# In inches: the room that ticks and labels usually take to the left of axes, below, to the right and above.
_USUAL_MARGINS = np.array([0.6, 0.5, 0.1, 0.15])
# Inches of white around a panel, as in the constrained layout.
_PAD = 3 / 72
# Ticks chosen for axes of one size suit axes that are this much larger or smaller.
_SIMILAR = 0.2
# In inches. Text that would leave the axes less runs off the figure.
_SMALLEST = 0.2


class Row(Figure):
    """Lays out its axes when it is first drawn, with the renderer that then draws their text."""

    _laid_out = False

    def draw(self, renderer: RendererBase) -> None:
        if not self._laid_out:
            self._laid_out = True
            self._lay_out(renderer)
        super().draw(renderer)

    def _lay_out(self, renderer: RendererBase) -> None:
        guess = self._place(np.tile(_USUAL_MARGINS, (len(self.axes), 1)))
        margins = self._margins(renderer, settled := ExitStack())
        if not np.allclose(self._size(margins), guess, rtol=_SIMILAR):
            self._place(margins)
            settled.close()
            margins = self._margins(renderer, settled)
        for ax in self.axes:
            _keep_label_distances(ax)
        self._place(margins)

    def _margins(self, renderer: RendererBase, settled: ExitStack) -> Floats:
        """Inches of text around the axes (panels × left, bottom, right, top), with ticks fixed in ``settled``."""
        for ax in (ax for panel in self.axes for ax in _with_insets(panel, renderer)):
            _settle_ticks(ax.xaxis, settled)
            _settle_ticks(ax.yaxis, settled)
            for spine in ax.spines.values():
                spine.set_in_layout(False)
        outer = [(ax.get_tightbbox(renderer, for_layout_only=True) or ax.bbox).extents for ax in self.axes]
        return np.abs(np.array(outer) - [ax.bbox.extents for ax in self.axes]) / self.dpi + _PAD

    def _size(self, margins: Floats) -> Floats:
        """The width and height that these margins leave to each of the axes."""
        (left, bottom, right, top), (width, height) = margins.T, self.get_size_inches()
        across = (width - left.sum() - right.sum()) / len(margins)
        return np.maximum([across, height - bottom.max() - top.max()], _SMALLEST)

    def _place(self, margins: Floats) -> Floats:
        """Move the axes inside these margins, and return their size."""
        size, whole = self._size(margins), self.get_size_inches()
        start, bottom = 0, margins[:, 1].max()
        for ax, (left, _, right, _) in zip(self.axes, margins, strict=True):
            ax.set_position(tuple(np.array([[start + left, bottom] / whole, size / whole]).flat))
            start += left + size[0] + right
        return size


def _with_insets(ax: Axes, renderer: RendererBase) -> Iterator[Axes]:
    """The axes and those inside them, which follow them only when told to."""
    yield ax
    for inset in cast(list[Axes], ax.child_axes):
        inset.apply_aspect(inset.get_axes_locator()(inset, renderer))
        yield from _with_insets(inset, renderer)


def _settle_ticks(axis: Axis, settled: ExitStack) -> None:
    """Keep the ticks that the axis has now, without those beyond its ends, until ``settled`` is closed."""
    locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
    if isinstance(locator, FixedLocator) or axis.get_scale() != "linear":
        return
    places = np.asarray(locator())
    labels, (low, high) = np.array(formatter.format_ticks(list(places))), sorted(axis.get_view_interval())
    inside = np.abs(places - places.clip(low, high)) <= 1e-10 * (high - low)
    fixed = FixedFormatter(labels[inside].tolist())
    fixed.set_offset_string(formatter.get_offset())
    axis.set(major_locator=FixedLocator(places[inside].tolist()), major_formatter=fixed)
    settled.callback(axis.set, major_locator=locator, major_formatter=formatter)


def _keep_label_distances(ax: Axes) -> None:
    """Hold measured axis labels where they are beside the axes, so that drawing does not measure the ticks again."""
    for axis, outward in ((ax.xaxis, np.array([0, 1])), (ax.yaxis, np.array([1, 0]))):
        # A label's place is a share of its axis in one direction, and in pixels in the other.
        place = np.array(axis.label.get_position())
        x, y = outward * (place - ax.bbox.p0) / ax.figure.dpi
        beside = ax.transAxes + ScaledTranslation(x, y, ax.figure.dpi_scale_trans)
        x, y = (1 - outward) * place
        axis.set_label_coords(x, y, beside)
