"""Names on plots stay readable."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from cytowas.io.annotation.genome import CHROMOSOMES
from cytowas.numerics.significance import benjamini_hochberg
from cytowas.report.association.manhattan import epigenome_wide, plot_manhattan
from cytowas.report.labels import name_samples
from cytowas.report.style import drawn


def names_drawn(draw, size):
    """The annotations' texts, once they are seen to lie inside the axes and apart."""
    with drawn((draw,), size) as figure:
        figure.draw_without_rendering()
        ax = figure.axes[0]
        boxes = [Text.get_window_extent(text) for text in ax.texts]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        assert all(ax.bbox.x0 <= box.x0 and box.x1 <= ax.bbox.x1 for box in boxes)
        return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("n_hits", [0, 3, 5000])
def test_the_strongest_genes_are_named_apart(n_hits):
    p = np.linspace(0.2, 1, 20_000)
    p[:n_hits] = np.geomspace(1e-200, 1e-9, n_hits)
    chromosome = pd.Categorical.from_codes(np.arange(20_000) // 1000, dtype=CHROMOSOMES)
    results = pd.DataFrame({"chr": chromosome, "pos": 100_000 * (1 + np.arange(20_000) % 1000), "p": p})
    results = results.assign(fdr=benjamini_hochberg(p), gene=[f"GENE{i};X" for i in range(20_000)])
    names = names_drawn(lambda ax: plot_manhattan(ax, results), (8.4, 3.2))
    assert names == [f"GENE{i}" for i in range(min(n_hits, 10))]


def test_the_epigenome_wide_line_tightens_for_sequencing():
    assert epigenome_wide(865_000) == 9e-8
    assert epigenome_wide(25_000_000) == pytest.approx(2e-9)


def test_the_furthest_flagged_samples_are_named():
    y = pd.Series(np.append(np.zeros(80), 1 + np.arange(20) / 100), [f"s{i}" for i in range(100)])

    def draw(ax):
        ax.plot(x := y.rank(method="first"), y)
        name_samples(ax, x, y, y > 0)

    assert names_drawn(draw, (4, 3)) == [f"s{i}" for i in range(99, 91, -1)]
