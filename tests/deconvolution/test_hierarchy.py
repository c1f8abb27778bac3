import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError


@pytest.fixture(scope="module")
def tissue():
    """A simulated tissue of epithelium and real blood profiles: betas, the broad panel, and the truth."""
    rng, blood = np.random.default_rng(0), cytowas.load_panel("blood6-450k").means
    broad = pd.DataFrame(rng.beta(0.4, 0.4, (200, 2)), [f"cg9{i:07d}" for i in range(200)], ["Epithelial", "Immune"])
    immune = rng.uniform(0.3, 0.9, (30, 1))
    truth = pd.DataFrame(
        np.hstack([1 - immune, immune * rng.dirichlet(np.ones(6), 30)]), columns=["Epithelial", *blood]
    )
    # At the blood markers, the epithelium has values unrelated to any blood type.
    epithelium = rng.beta(0.4, 0.4, len(blood))
    profiles = pd.concat([broad.assign(**dict.fromkeys(blood, broad["Immune"])), blood.assign(Epithelial=epithelium)])
    betas = profiles[truth.columns] @ truth.T
    return (betas + rng.normal(0, 0.01, betas.shape)).rename(columns=str), broad, truth.rename(index=str)


def test_the_result_is_the_product_of_two_stages(tissue):
    betas, broad, _ = tissue
    first, second = (cytowas.deconvolve(betas, panel=p, method="rpc").fractions for p in (broad, "blood6-450k"))
    nested = cytowas.deconvolve(betas, panel=broad, within={"Immune": "blood6-450k"}, method="rpc").fractions
    pd.testing.assert_frame_equal(nested, first[["Epithelial"]].join(second.mul(first["Immune"], axis=0)))


def test_the_immune_part_is_recovered(tissue):
    betas, broad, truth = tissue
    auto = cytowas.deconvolve(betas, panel=broad, within={"leukocytes": "auto"})
    assert auto.fractions.corrwith(truth).min() > 0.9
    np.testing.assert_allclose(auto.fractions["Epithelial"], truth["Epithelial"], atol=0.01)
    np.testing.assert_allclose(auto.fractions.sum(axis=1), 1)
    width = (auto.intervals["upper"] - auto.intervals["lower"]).groupby(auto.intervals["cell_type"]).mean()
    assert 0 < width["Epithelial"] < width.drop("Epithelial").min()


def test_the_divided_fractions_are_accurate_and_their_intervals_hold(tissue):
    betas, broad, truth = tissue
    result = cytowas.deconvolve(betas, panel=broad, within={"Immune": "blood6-450k"})
    # With the epithelium left in as noise, the errors are 0.02 to 0.06.
    assert np.sqrt(np.square(result.fractions - truth).mean()).max() < 0.015
    intervals = result.intervals.assign(true=truth.to_numpy().ravel()).query("cell_type != 'Epithelial'")
    assert intervals["true"].between(intervals["lower"], intervals["upper"]).mean() >= 0.9
    assert (intervals["upper"] - intervals["lower"]).mean() < 0.1


def test_dividing_keeps_samples_apart_with_missing_values(tissue):
    betas, broad, _ = tissue
    betas = betas.iloc[:, :4].mask(np.random.default_rng(0).random((len(betas), 4)) < 0.1).assign(empty=np.nan)
    together, alone = (
        cytowas.deconvolve(table, panel=broad, within={"Immune": "blood6-450k"}).intervals
        for table in (betas, betas[["2"]].dropna())
    )
    pd.testing.assert_frame_equal(alone, together.loc[["2"]], rtol=0, atol=1e-9)
    assert together.loc["empty", "fraction"].isna().all()


def test_an_absent_part_has_zero_of_each_type(tissue, tmp_path, command):
    betas, broad, _ = tissue
    pure = betas.iloc[:, :2].copy()
    pure.loc[broad.index, "0"] = 1.02 * broad["Epithelial"] - 0.02 * broad["Immune"]
    pure.to_csv(tmp_path / "betas.csv")
    broad.to_csv(tmp_path / "broad.csv")
    options = "--panel", tmp_path / "broad.csv", "--within", "Immune=blood6-450k", "-o", tmp_path / "out"
    assert command("deconvolve", tmp_path / "betas.csv", *options)[0] == 0
    assert pd.read_csv(tmp_path / "out/fractions.csv", index_col=0).iloc[0].tolist() == [1, 0, 0, 0, 0, 0, 0]
    assert "The Immune fraction was then divided using blood6-450k" in (tmp_path / "out/report.html").read_text()


def test_mistaken_divisions_are_refused(tissue):
    betas, broad, _ = tissue
    with pytest.raises(InputError, match=r"no cell type Blood.*Epithelial, Immune"):
        cytowas.deconvolve(betas, panel=broad, within={"Blood": "blood6-450k"})
    with pytest.raises(InputError, match="would be estimated twice"):
        cytowas.deconvolve(betas, within={"NK": "blood6-450k"})
