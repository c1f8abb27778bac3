import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.summaries.lookup.replication import upper_tail

N = 6000
CPGS = pd.Index([f"cg{i:08}" for i in range(N)], name="cpg")
SD = np.random.default_rng(0).lognormal(-3, 0.8, N)


def results(seed, truth=0.0):
    """A simulated study whose z-scores have the means ``truth``."""
    rng = np.random.default_rng(seed)
    z = truth + rng.normal(size=N)
    columns = {"effect": z * SD / 20, "se": SD / 20, "p": 2 * stats.norm.sf(abs(z)), "mean": rng.random(N), "sd": SD}
    return pd.DataFrame(columns, CPGS)


def effects(seed, n=150, chances=None):
    rng, truth = np.random.default_rng(seed), np.zeros(N)
    truth[rng.choice(N, n, replace=False, p=chances)] = rng.choice([-5, 5], n)
    return truth


@pytest.fixture(scope="module")
def ours():
    return results(0, effects(0))


@pytest.fixture(scope="module")
def same():
    return results(1, effects(0)).query("p < 1e-4")


def test_the_tail_equals_scipys():
    draws, rates = np.array([30, 0, 5, 200, 3, 2]), np.array([0.01, 0.5, 0.4, 0.1, 0.0, 1.0])
    chances = stats.poisson_binom.pmf(np.arange(241), np.repeat(rates, draws))
    for least in (0, 1, 20, 40, 100):
        assert upper_tail(least, draws, rates) == pytest.approx(chances[least:].sum(), rel=1e-9, abs=0)


def test_the_same_exposure_replicates_and_another_does_not(ours, same):
    flipped = same.assign(effect=-same["effect"])
    result = cytowas.lookup(ours, {"same": same, "other": results(2, effects(2)), "flipped": flipped})
    table, here = result.replication, ours.loc[same.index]
    assert (table.loc["same", ["hits_p", "nominal_p", "same_sign_p"]] < 1e-20).all()
    assert (table.loc["other", ["hits_p", "nominal_p", "same_sign_p"]] > 0.01).all()
    assert (table.loc["flipped", ["nominal_p", "same_sign_p"]] > 0.9).all()
    assert table.loc["same", "correlation"] == pytest.approx(here["effect"].corr(same["effect"]))
    agrees = here["effect"] * same["effect"] > 0
    assert table.loc["same", "same_sign"] == agrees.sum()
    assert table.loc["same", "replicated"] == (agrees & (here["p"] < 0.05 / len(same))).sum()
    hits = ours.index[stats.false_discovery_control(ours["p"]) < 0.05]
    assert set(result.hits.index) == set(hits)
    assert set(result.known.query("study == 'same'").index) == set(hits.intersection(same.index))


@pytest.mark.parametrize("absent", [[], ["mean", "sd"]])
def test_matching_discounts_overlap_that_comes_only_from_variable_cpgs(absent):
    chances = np.where(np.quantile(SD, 0.8) < SD, 1, 0.01)
    ours, *others = (results(seed, effects(seed, 300, chances / chances.sum())) for seed in range(21))
    matched = cytowas.lookup(ours.drop(columns=absent), others).replication
    assert (matched["hits_p"] < 0.05).sum() <= 3
    assert matched["hits"].sum() == pytest.approx(matched["hits_expected"].sum(), rel=0.1)
    assert (cytowas.lookup(ours[["p"]], others).replication["hits_p"] < 0.05).all()


def test_the_command_reads_the_ewas_catalog(ours, same, command, tmp_path):
    ids = ["1_Ann-B_current_smoking", "2_Cy-D_bmi"]
    rows = pd.concat([same.assign(id=ids[0]), same.iloc[:3].assign(id=ids[0]), results(2).iloc[:40].assign(id=ids[1])])
    catalog = rows[["effect", "se", "p"]].assign(details='a "model"', id=rows["id"], again=rows.index, at="chr1:5")
    catalog.columns = ["Beta", "SE", "P", "Details", "StudyID", "CpG", "Location"]
    catalog.rename_axis("CpG").to_csv(tmp_path / "catalog.txt.gz", sep="\t", quoting=3)
    studies = pd.DataFrame({"PMID": [1, 2], "Trait": ["Smoking <i>", "BMI"], "StudyID": ids})
    studies.to_csv(tmp_path / "studies.txt", sep="\t", index=False)
    ours.add_suffix("_TC21", axis=0).to_csv(tmp_path / "ours.csv")
    files = [tmp_path / "ours.csv", tmp_path / "catalog.txt.gz", "--studies", tmp_path / "studies.txt"]
    status, _, messages = command("lookup", *files, "-o", out := tmp_path / "out")
    assert status == 0, messages
    table = pd.read_csv(out / "replication.csv")
    assert table[["study", "pmid", "tested"]].to_numpy().tolist() == [[ids[0], 1, len(same)], [ids[1], 2, 40]]
    assert pd.read_csv(out / "hits.csv")["traits"][0] == "Smoking <i>"
    assert "Smoking &lt;i&gt;" in (out / "report.html").read_text()
    assert list(cytowas.lookup(ours, files[1], trait="Current smoking").replication.index) == ids[:1]
    with pytest.raises(InputError, match="No published study has 'height'"):
        cytowas.lookup(ours, files[1], trait="height")


def test_lists_and_extracts_are_looked_up_but_not_tested(ours, same):
    for source in (list(same.index[:5]), ours.loc[same.index[:5]]):
        result = cytowas.lookup(source if isinstance(source, list) else source.assign(p=1e-9), list(same.index[2:]))
        assert result.hits["known"].tolist() == [False, False, True, True, True]
        assert "hits_p" not in result.replication
        assert "cannot be tested" in result.to_html()


def test_a_joint_test_replicates_without_signs(ours, same):
    joint = ours.assign(effect=ours["effect"].abs(), se=np.nan, f=(ours["effect"] / ours["se"]) ** 2)
    row = cytowas.lookup(joint, same).replication.iloc[0]
    assert row["replicated"] == (ours["p"][same.index] < 0.05 / len(same)).sum()
    assert "same_sign" not in row
    assert "same_sign" not in cytowas.lookup(ours, joint).replication
    assert "same_sign" in cytowas.lookup(joint.assign(effect=ours["effect"]), same).replication
    with pytest.raises(cytowas.InputError, match="has an F-test"):
        cytowas.meta([ours, joint])


def test_no_hits_and_no_shared_cpgs_are_results_too(same):
    result = cytowas.lookup(results(5), same, fdr=1e-6)
    assert result.hits.empty
    assert result.replication["hits_p"].tolist() == [1]
    assert "There are no hits" in result.to_html()
    assert "None of our 6,000 CpGs was published" in cytowas.lookup(results(5), ["cg99999999"]).to_html()


def test_published_smoking_cpgs_replicate_in_real_blood(validation_data):
    folder = validation_data / "cohorts/arthritis-100"
    samples = pd.read_csv(folder / "samples.csv").assign(smoker=lambda sheet: sheet["smoking"] == "current")
    study = cytowas.ewas(folder / "betas.csv.gz", samples, "~ smoker + case + age + sex", correct="none")
    table = cytowas.lookup(study, sorted(validation_data.glob("published-results/*.gz"))).replication
    assert table["published"].to_dict() == {"smoking_current_joehanes2016": 18760, "gestational_age_bohlin2016": 44359}
    assert table.loc["smoking_current_joehanes2016", "same_sign_p"] < 0.001
