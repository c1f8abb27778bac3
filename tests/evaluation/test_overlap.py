import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cytowas.evaluation.overlap import overlap, overlap_table


def test_overlap_equals_geneoverlap(validation_data):
    for row in pd.read_csv(validation_data / "expected" / "overlap" / "geneoverlap.csv.gz").itertuples():
        ours = overlap(row.size_a, row.size_b, row.both, row.universe)
        assert (ours.p, ours.jaccard) == pytest.approx((row.p, row.jaccard), rel=1e-9, abs=1e-300), row.case
        # R's search for the root is loose, and more so for large ratios.
        if not 100 < row.odds_ratio < np.inf:
            assert ours.odds_ratio == pytest.approx(row.odds_ratio, rel=1e-2), row.case


def test_the_universe_is_what_both_methods_tested():
    a = pd.Series([0.01, 0.01, 0.01, 0.5, 0.5, 0.5, 0.5, np.nan])
    b = pd.Series([np.nan, 0.01, 0.01, 0.01, 0.5, 0.5, 0.5, 0.01])
    table = overlap_table({"a": a, "b": b})
    assert table.loc["a", ["other", "hits", "other_hits", "both", "universe"]].tolist() == ["b", 2, 3, 2, 6]
    assert table["p"].tolist() == pytest.approx([stats.fisher_exact([[2, 0], [1, 3]], "greater").pvalue] * 2)
    assert table["percent"].tolist() == pytest.approx([200 / 3, 100])
    assert table["jaccard"].tolist() == pytest.approx([2 / 3, 2 / 3])
