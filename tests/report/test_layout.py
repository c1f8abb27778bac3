"""Panels get the margins that Matplotlib's constrained layout would give them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from cytowas.report.layout import Row
from cytowas.report.panels.composition import plot_groups


def plain(ax):
    ax.plot([0, 1], [0, 3e-7])
    ax.set(xlabel="Across", ylabel="Up", title="Two\nlines")


def wordy(ax):
    ax.plot([0, 1], [5, 1000], label="A legend beside the axes")
    ax.set_xticks([0.2, 0.8], ["A very long sample's name"] * 2, rotation=90)
    ax.set(yscale="log", xlabel="Samples")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def inset(ax):
    ax.set_axis_off()
    plain(ax.inset_axes((0, 0, 1, 1)))


@pytest.mark.parametrize("panels", [(plain,), (inset,), (plain, wordy), (plain, plain, plain)])
def test_axes_and_labels_lie_where_the_constrained_layout_puts_them(panels):
    places = []
    for figure in (Row((8.4, 3.4)), Figure((8.4, 3.4), layout="constrained")):
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax)
        figure.draw_without_rendering()
        shown = [(ax.child_axes or [ax])[0] for ax in figure.axes]
        parts = [part for ax in shown for part in (ax, ax.xaxis.label, ax.yaxis.label)]
        places.append([part.get_window_extent().extents / figure.dpi for part in parts])
        assert shown[0].yaxis.offsetText.get_text() == "1e−7"
    np.testing.assert_allclose(*places, atol=0.03)


def test_boxes_have_tukeys_whiskers_and_outliers():
    values = np.append(np.linspace(0.1, 0.2, 20), 0.9)
    groups = pd.Series(["a"] * 21, dtype=pd.CategoricalDtype(["a", "empty"]))
    ax = plot_groups(Figure().subplots(), pd.DataFrame({"NK": values}), groups)
    box, whiskers, median = (np.unique(shapes.get_paths()[0].vertices[:, 1]) for shapes in ax.collections[:3])
    assert [*box, *median] == pytest.approx(np.quantile(values, [0.25, 0.75, 0.5]))
    assert [*whiskers, *ax.lines[0].get_ydata()] == pytest.approx([0.1, 0.2, 0.9])
