from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cytowas
from cytowas import InputError, journal
from cytowas.selection.purified import read_purified
from cytowas.selection.ranked import anova_panel, f_statistics, idol_candidates, largest, minfi_panel, scan


def test_statistics_equal_r(multitissue, in_r):
    expected = in_r("marker_statistics")
    ours = scan(multitissue, lambda g: (g.differences.T, g.pooled_t.T, g.welch_t.T))
    # The table has 11 significant digits, and F passes 1,000.
    np.testing.assert_allclose(f_statistics(multitissue), expected["F"], rtol=1e-10, atol=1e-8)
    np.testing.assert_allclose(ours[0], expected.filter(like=".diff"), rtol=0, atol=1e-8)
    np.testing.assert_allclose(ours[1], expected.filter(like=".t_pooled"), rtol=0, atol=1e-8)
    p = 2 * stats.t.sf(np.abs(ours[1]), len(multitissue.labels) - 2)
    np.testing.assert_allclose(p, expected.filter(like=".p_pooled"), rtol=1e-8)
    # IDOL's Welch statistics come from genefilter::fastT, which works in single precision.
    np.testing.assert_allclose(ours[2], expected.filter(like=".t_welch"), rtol=0, atol=2e-5)
    betas, own = multitissue.betas(np.arange(1000)).to_numpy(), multitissue.codes == 2
    welch = stats.ttest_ind(betas[:, own], betas[:, ~own], axis=1, equal_var=False).statistic
    np.testing.assert_allclose(ours[2][:, 2], welch, rtol=0, atol=1e-8)


def test_candidates_equal_idols(multitissue, in_r):
    means = multitissue.means(idol_candidates(multitissue, 40))
    pd.testing.assert_frame_equal(means, in_r("idol_candidates"), check_like=True, rtol=0, atol=1e-8)


def test_minfis_markers_follow_from_its_statistics(multitissue, in_r):
    table, wanted = in_r("marker_statistics"), set()
    for name in multitissue.cell_types:
        passing = table.loc[table[f"{name}.p_pooled"] < 1e-8, f"{name}.diff"]
        wanted |= {passing.idxmax(), passing.idxmin()}
    assert set(minfi_panel(multitissue, 12).means.index) == wanted


def test_statistics_equal_scipy_with_missing_values_in_any_blocks(cells):
    betas, sheet = cells.purified(6)
    betas = betas.iloc[180:220].copy()
    betas.iloc[::3, 2] = betas.iloc[::4, 4] = np.nan
    purified = read_purified(betas, sheet)
    purified = replace(purified, matrix=replace(purified.matrix, block_rows=7))
    f, pooled, welch = scan(purified, lambda g: (g.f, g.pooled_t[2], g.welch_t[2]))
    groups = [betas.to_numpy()[:, purified.codes == code] for code in range(4)]
    np.testing.assert_allclose(f, stats.f_oneway(*groups, axis=1, nan_policy="omit").statistic, rtol=1e-9)
    for ours, equal in ((pooled, True), (welch, False)):
        test = stats.ttest_ind(
            groups[2], betas.to_numpy()[:, purified.codes != 2], axis=1, equal_var=equal, nan_policy="omit"
        )
        np.testing.assert_allclose(ours, test.statistic, rtol=1e-9)


def test_f_is_null_where_types_do_not_differ():
    betas = pd.DataFrame(np.random.default_rng(0).normal(0.5, 0.05, (2000, 12))).rename(index="cg{:08d}".format)
    purified = read_purified(betas, pd.DataFrame({"id": range(12), "cell_type": list("abc") * 4}))
    assert stats.kstest(f_statistics(purified), stats.f(2, 9).cdf).pvalue > 0.01


@pytest.mark.parametrize("select", [anova_panel, minfi_panel])
def test_true_markers_are_found_and_unusable_cpgs_are_not(select, cells):
    betas, sheet = cells.purified(8)
    betas.iloc[0], betas.iloc[1, ::4] = 0.3, np.nan
    panel = select(read_purified(betas, sheet), 80)
    assert len(panel.means) == 80
    assert panel.means.index.isin(cells.cpgs[2:200]).all()


def test_minfi_makes_up_the_number_and_says_so(cells):
    with journal.recording() as record:
        panel = minfi_panel(read_purified(*cells.purified(2)), 80)
    assert len(panel.means) > 70
    assert "Fewer than 20 markers reach p < 1e-08 for Bcell (0)" in record.warnings[0]


@pytest.mark.parametrize("n", [1, 20, 400, 2000])
def test_largest_equals_a_stable_sort(n):
    scores = np.random.default_rng(n).integers(0, 60, 1000).astype(float)
    scores[::7] = np.nan
    np.testing.assert_array_equal(largest(scores, n), pd.Series(-scores).dropna().sort_values(kind="stable").index[:n])


def test_a_folder_gives_both_files(cells, tmp_path):
    betas, sheet = cells.purified(2)
    betas.to_csv(tmp_path / "betas.csv")
    with pytest.raises(InputError, match=r"samples\.\*"):
        read_purified(tmp_path)
    sheet.iloc[::-1].to_csv(tmp_path / "samples.csv")
    purified = read_purified(tmp_path)
    assert purified.labels.to_dict() == sheet["cell_type"].to_dict()
    assert purified.donors.nunique() == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet.iloc[:-2], "only 1 sample of Gran, NK"),
        (lambda sheet: sheet.assign(cell_type="NK"), "at least 2 cell types"),
        (lambda sheet: sheet.replace("Gran", "nk"), "NK, nk differ only in case"),
        (lambda sheet: sheet.rename(columns={"cell_type": "kind"}), "no column cell_type.*kind"),
        (lambda sheet: None, "Nothing gives the cell types"),
    ],
)
def test_unusable_sheets_are_refused(change, message, cells):
    betas, sheet = cells.purified(2)
    with pytest.raises(InputError, match=message):
        read_purified(betas, change(sheet))


def test_a_folder_with_a_store_needs_no_sheet(cells, tmp_path):
    betas, sheet = cells.purified(2)
    cytowas.convert(betas, tmp_path / "betas.zarr", samples=sheet)
    assert read_purified(tmp_path).labels.to_dict() == sheet["cell_type"].to_dict()


def test_a_series_sample_without_values_is_not_given_anothers(cells, tmp_path):
    betas, sheet = cells.purified(3)
    head = [
        ["!Series_title", "Sorted cells"],
        ["!Sample_geo_accession", *sheet.index],
        ["!Sample_characteristics_ch1", *("cell type: " + sheet["cell_type"])],
        ["!series_matrix_table_begin"],
    ]
    table = betas.iloc[:, 1:].to_csv(sep="\t", index_label="ID_REF")
    (tmp_path / "series.txt").write_text("\n".join([*map("\t".join, head), table + "!series_matrix_table_end"]))
    purified = read_purified(tmp_path / "series.txt")
    np.testing.assert_allclose(purified.at(betas.index), betas.iloc[:, 1:], atol=1e-6)
