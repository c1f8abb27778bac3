from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.deconvolution.accuracy import paired, read_truth
from cytowas.selection.separability import Dispersion

TYPES = ["Bcell", "CD4T", "Gran", "NK"]


@pytest.fixture(scope="module")
def panels(cells):
    """One of true markers only, and one that is half noise."""
    means = pd.DataFrame(cells.means, cells.cpgs, TYPES)
    return [cytowas.Panel("sharp", means.iloc[:160]), cytowas.Panel("blunt", means.iloc[120:280])]


@pytest.fixture(scope="module")
def evaluation(panels, cells):
    (betas, truth), (purified, sheet) = cells.mixed(12), cells.purified(5)
    truth = truth.assign(Lymphocytes=1 - truth["Gran"], set=["A", "B"] * 6)
    return cytowas.evaluate_panel(panels, betas=betas, truth=truth, sorted=purified, samples=sheet, permutations=199)


def dsc(betas, labels):
    samples = betas.T
    centroids = samples.groupby(labels).transform("mean")
    return np.sqrt(
        ((centroids - samples.mean()) ** 2).sum(axis=1).mean() / ((samples - centroids) ** 2).sum(axis=1).mean()
    )


def test_accuracy_equals_scipy_within_a_set_and_for_summed_types(evaluation, cells):
    estimated = evaluation.fractions["blunt"].drop(columns="Gran").sum(axis=1).iloc[1::2]
    measured = 1 - cells.mixed(12)[1]["Gran"].iloc[1::2]
    row = evaluation.accuracy.set_index(["panel", "set", "cell_type"]).loc["blunt", "B", "Lymphocytes"]
    r, p = stats.pearsonr(estimated, measured)
    errors = estimated - measured
    np.testing.assert_allclose(row, [6, r**2, r, p, np.sqrt((errors**2).mean()), errors.mean()], rtol=1e-8)
    assert evaluation.accuracy.groupby("set")["n"].max().to_dict() == {"all": 12, "A": 6, "B": 6}


def test_agreement_and_overlap(evaluation):
    sharp, blunt = evaluation.fractions.values()
    np.testing.assert_allclose(evaluation.agreement["r"], sharp.corrwith(blunt))
    np.testing.assert_allclose(evaluation.agreement["bias"], (sharp - blunt).mean())
    assert evaluation.overlap.iloc[0].tolist() == ["sharp", "blunt", 160, 160, 40, 40 / 280]


def test_dsc_equals_its_definition_with_unequal_groups(panels, cells):
    betas, sheet = cells.purified(5)
    labels = sheet["cell_type"].drop(["d0_NK", "d1_NK", "d0_Gran"])
    table = cytowas.evaluate_panel(panels[1], sorted=betas, samples=labels.to_frame()).separability
    betas = betas.loc[panels[1].means.index]
    subsets = [labels[labels.isin(types)] for types in (TYPES, *combinations(TYPES, 2))]
    np.testing.assert_allclose(table["dsc"], [dsc(betas[subset.index], subset) for subset in subsets])
    assert table["types"].tolist()[:2] == ["all", "Bcell vs CD4T"]


def test_the_dsc_test_finds_a_real_difference(evaluation):
    overall = evaluation.separability_tests.iloc[0]
    assert overall["difference"] > 0
    assert overall["p"] == 1 / 200


def test_the_dsc_test_is_null_for_random_panels_and_equals_enumeration(cells):
    betas, sheet = cells.purified(4)
    dispersion, rng = Dispersion(betas, np.tile(range(4), 4), TYPES), np.random.default_rng(0)
    draws = [cells.cpgs[rng.permutation(400)] for _ in range(150)]
    p = [dispersion.test(cpgs[:40], cpgs[25:85], 99, rng).loc["all", "p"] for cpgs in draws]
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert (dispersion.test(draws[0][:40], draws[0][:40], 99, rng)["p"] == 1).all()

    shared, own = list(cells.cpgs[:2]), list(cells.cpgs[196:202])
    splits = [(shared + list(part), shared + [c for c in own if c not in part]) for part in combinations(own, 2)]
    null = np.abs([dsc(betas.loc[a], sheet["cell_type"]) - dsc(betas.loc[b], sheet["cell_type"]) for a, b in splits])
    ours = dispersion.test(*map(pd.Index, splits[0]), 4500, rng).loc["all", "p"]
    assert ours == pytest.approx(np.mean(null >= null[0]), abs=0.03)


def test_a_panel_inside_another_cannot_be_tested_and_says_so(panels, cells):
    betas, sheet = cells.purified(3)
    result = cytowas.evaluate_panel([panels[0], panels[0].means.iloc[:80]], sorted=betas, samples=sheet, permutations=9)
    assert (result.separability_tests["p"] == 1).all()
    assert "has all the other's markers" in result.notes[0]


def test_types_are_matched_by_meaning_in_both_directions():
    estimated = pd.DataFrame({"Gran": [0.5], "CD4nv": [0.1], "Treg": [0.2], "Bcell": [0.15], "own": [0.05]})
    measured = pd.DataFrame({"Neutrophils": [0.4], "Eos": [0.05], "T cells": [0.3], "B": [np.nan], "own": [0.1]})
    pairs = paired(estimated, measured).set_index("cell_type").round(9)
    assert pairs.T.to_dict("list") == {"T cells": [0.3, 0.3], "own": [0.05, 0.1], "Gran": [0.5, 0.45]}


def test_measured_rows_are_not_rescaled():
    table = pd.DataFrame({"id": ["a", "b"], "Gran": ["60%", "50"], "NK": ["40", "20,5"], "age": [30, 41]})
    truth = read_truth(table, pd.Index(["b", "a"]), TYPES)
    assert truth.fractions.to_dict("list") == {"Gran": [0.5, 0.6], "NK": [0.205, 0.4]}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Gran": [4200, 3900]}, "not counts"),
        ({"Gran": [0.5, -9]}, "from -9"),
        ({"Gran": ["0.5", "high"]}, "Gran in .* only numbers"),
        ({"Neurons": [0.5, 0.4]}, "No column .*Neurons.*Bcell"),
    ],
)
def test_unusable_truth_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        read_truth(pd.DataFrame(columns, ["a", "b"]), pd.Index(["a", "b"]), TYPES)


def test_plots_show_the_results(evaluation):
    ax = evaluation.plot_bland_altman("blunt", Figure().subplots())
    gran = evaluation.accuracy.query("panel == 'blunt' and set == 'all' and cell_type == 'Gran'")
    assert ax.lines[2].get_ydata().mean() == pytest.approx(100 * gran["bias"].item())
    assert evaluation.plot_markers("sharp", Figure().subplots()).images[0].get_array().shape == (160, 20)
    assert evaluation.to_html().count("<img") == 5


def test_the_command_writes_what_its_inputs_allow(study, tmp_path, command):
    study.betas.iloc[:600].to_csv(tmp_path / "betas.csv")
    study.fractions.to_csv(tmp_path / "truth.csv")
    inputs = "--betas", tmp_path / "betas.csv", "--truth", tmp_path / "truth.csv"
    assert command("panel", "evaluate", "blood6-450k", *inputs, "-o", tmp_path / "out", "--no-report")[0] == 0
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"accuracy.csv", "predictions.csv", "fractions.csv", "run.json"}
    assert pd.read_csv(tmp_path / "out/accuracy.csv")["r2"].min() > 0.9
    status, _, message = command("panel", "evaluate", "blood6-450k", "-o", tmp_path / "none")
    assert (status, "nothing to evaluate" in message) == (1, True)


def test_validation_sets_need_measured_fractions():
    with pytest.raises(InputError, match=r"by= .* needs truth="):
        cytowas.evaluate_panel(["blood6-450k", "blood6-epic"], by="cohort")
