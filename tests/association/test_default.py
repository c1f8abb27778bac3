"""What the default correction adjusts for: it must keep the exposure's own effects and remove confounding."""

import numpy as np
import pandas as pd
import pytest

import cytowas

LIMMA = {"correct": "none", "p_values": "limma"}


def frame(values):
    return pd.DataFrame(values).add_prefix("S").rename(lambda row: f"cg{row:08d}")


def hits(result, column="fdr"):
    return result.results[column] < 0.05


def with_batch(seed, batch_sd, shift, missing=0.0):
    """Simulated unit noise and a batch that is shifted in cases, with no true effect."""
    rng, case = np.random.default_rng(seed), np.arange(100) % 2
    batch = rng.normal(shift * case)
    values = rng.standard_normal((3000, 100)) + np.outer(rng.normal(0, batch_sd, 3000), batch)
    values[rng.random(values.shape) < missing] = np.nan
    betas = frame(0.5 + 0.02 * values)
    return betas, pd.DataFrame({"case": case, "batch": batch}, betas.columns)


@pytest.mark.parametrize(
    ("folder", "model", "subset", "least"),
    [
        ("sorted/brain", "~ sex", "cell_type == 'NeuN_pos'", 0.8),
        ("sorted/brain", "~ age + sex", "cell_type == 'NeuN_neg'", 0.5),
        ("regions/sex-chrX", "~ gender + age", None, 0.8),
        ("sorted/blood", "~ cell_type", "cell_type in ['Mono', 'Neu']", 0.8),
    ],
)
def test_real_effects_are_kept_at_their_size(folder, model, subset, least, validation_data):
    betas, sheet = (
        pd.read_csv(validation_data / folder / name, index_col=0) for name in ("betas.csv.gz", "samples.csv")
    )
    ours, limma = (cytowas.ewas(betas, sheet, model, subset=subset, **options) for options in ({}, LIMMA))
    assert hits(ours)[hits(limma)].mean() >= least
    assert hits(ours, "fdr_strict").sum() < hits(ours).sum()
    strong = limma.results["p"] < 1e-9
    ratios = (ours.results[["effect", "se"]] / limma.results[["effect", "se"]])[strong].median()
    assert ratios["effect"] == pytest.approx(1, abs=0.15)
    assert ratios["se"] <= 1.25
    assert (ours.results["p"][strong] < 9e-8).mean() >= 0.7


def test_widespread_effects_with_varying_purity_stay_in_p_and_not_in_p_strict():
    rng, tumour = np.random.default_rng(0), np.arange(30) % 2
    effects = rng.normal(0, 0.15, 1500) * (np.arange(1500) < 750)
    betas = frame(0.5 + np.outer(effects, tumour * rng.uniform(0.7, 1, 30)) + rng.normal(0, 0.02, (1500, 30))).clip(
        0, 1
    )
    ours, limma = (cytowas.ewas(betas, pd.DataFrame({"x": tumour}, betas.columns), "~ x", **o) for o in ({}, LIMMA))
    assert ours.factors["role"].tolist() == ["exposure's own"]
    assert hits(ours).sum() >= 0.98 * hits(limma).sum() > 600
    assert hits(ours, "fdr_strict").sum() < 10


@pytest.mark.parametrize(("batch_sd", "missing"), [(0.5, 0), (0.04, 0), (0.04, 0.05), (0.03, 0)])
def test_a_nearly_aliased_batch_is_controlled_by_p_strict_and_by_p_once_it_is_recorded(batch_sd, missing):
    studies = [with_batch(seed, batch_sd, 4, missing) for seed in range(3)]
    hidden = [cytowas.ewas(betas, sheet[["case"]], "~ case") for betas, sheet in studies]
    recorded = [cytowas.ewas(betas, sheet, "~ case") for betas, sheet in studies]
    assert min(run.inflation for run in hidden) > 1.2
    assert sum(hits(run, "fdr_strict").sum() for run in hidden) <= 2
    assert sum(hits(run).sum() for run in recorded) <= 2
    assert max(run.inflation for run in recorded) < 1.15
    assert all(any("confounded with batch" in note for note in run.notes) for run in recorded)


def test_a_moderate_hidden_batch_is_adjusted_for_and_named_once_it_is_recorded():
    betas, sheet = with_batch(0, 0.5, 0)
    named = cytowas.ewas(betas, sheet, "~ case").factors
    assert named[["source", "role"]].to_numpy().tolist() == [["batch", "adjusted"]]
    betas, sheet = with_batch(0, 0.5, 1)
    hidden = cytowas.ewas(betas, sheet[["case"]], "~ case")
    assert hidden.factors[["source", "role"]].to_numpy().tolist() == [["unexplained", "adjusted"]]
    assert (hits(hidden).sum(), (hidden.unadjusted["fdr"] < 0.05).sum() > 100) == (0, True)


def test_a_confounded_chip_that_leaves_no_trace_costs_no_power():
    rng, chip = np.random.default_rng(0), np.arange(96) // 12
    case = (chip < 4) ^ (np.arange(96) % 12 == 0)
    betas = frame(0.5 + 0.02 * rng.standard_normal((20_000, 96)) + np.outer(np.arange(20_000) < 400, 0.02 * case))
    betas.columns = [f"20186850015{number}_R0{i % 6 + 1}C0{i // 6 % 2 + 1}" for i, number in enumerate(chip)]
    ours, limma = (cytowas.ewas(betas, pd.DataFrame({"x": case}, betas.columns), "~ x", **o) for o in ({}, LIMMA))
    assert any("confounded with chip, which explains 69%" in note for note in ours.notes)
    assert hits(ours).sum() >= 0.98 * hits(limma).sum() > 2 * hits(ours, "fdr_strict").sum()


@pytest.mark.parametrize("kind", ["sex chromosomes", "genotype"])
def test_a_factor_that_its_cpgs_mark_as_unwanted_is_adjusted_for_however_closely_it_follows(kind):
    rng, case = np.random.default_rng(1), np.arange(120) % 2
    carrier = np.where(rng.random(120) < 0.1, 1 - case, case)
    values = rng.normal(0.3, 0.02, (2000, 120))
    values[:25] += np.outer(rng.uniform(0.35, 0.45, 25) if kind == "genotype" else rng.uniform(0.05, 0.1, 25), carrier)
    betas = frame(values)
    places = pd.DataFrame({"chr": np.where(np.arange(2000) < 25, "X", "1"), "pos": np.arange(2000) + 1}, betas.index)
    annotation = places.rename_axis("cpg") if kind == "sex chromosomes" else None
    result = cytowas.ewas(betas, pd.DataFrame({"case": case}, betas.columns), "~ case", annotation=annotation)
    assert result.factors[["source", "role"]].to_numpy().tolist() == [[kind, "adjusted"]]
    assert (hits(result).sum(), (result.unadjusted["fdr"] < 0.05).sum() >= 25) == (0, True)


def test_results_depend_neither_on_the_baseline_nor_on_the_order_of_the_cpgs(study, monkeypatch):
    monkeypatch.setattr("cytowas.association.corrections.auto.factors.MOST_CPGS", 1000)
    sheet = study.samples.assign(
        arm=np.where(study.samples["case"], np.where(study.samples["age"] > 50, "b", "c"), "a")
    )
    first = cytowas.ewas(study.betas, sheet, "~ arm", correct="latent").results
    shuffled = study.betas.sample(frac=1, random_state=0)
    second = cytowas.ewas(shuffled, sheet, "~ arm", correct="latent", baseline={"arm": "c"}).results
    columns = ["effect", "p", "p_strict"]
    pd.testing.assert_frame_equal(second.loc[first.index, columns], first[columns], rtol=1e-5)


def test_intervals_cover_weak_and_strong_effects_under_confounding():
    covered = []
    for seed in range(3):
        study, rng = cytowas.simulate_blood(100, n_cpgs=3000, affected=0, seed=seed), np.random.default_rng(seed)
        effects = 0.004 * 50 ** rng.random(3000) * np.sign(0.5 - study.betas.mean(axis=1)) * (rng.random(3000) < 0.2)
        table = cytowas.ewas(study.betas + np.outer(effects, study.samples["case"]), study.samples, "~ case").results
        covered.append(effects.between(table["ci_low"], table["ci_high"])[effects != 0].mean())
    assert 0.93 < np.mean(covered) < 0.97


def test_the_command_and_report_give_both_counts(command, tmp_path):
    betas, sheet = with_batch(0, 0.5, 4)
    betas.rename_axis("cpg").to_csv(tmp_path / "betas.csv")
    sheet[["case"]].rename_axis("sample").to_csv(tmp_path / "samples.csv")
    inputs = tmp_path / "betas.csv", "--samples", tmp_path / "samples.csv", "--model", "~ case"
    assert "(0 when adjusted for every latent factor)" in command("ewas", *inputs, "-o", tmp_path / "out")[2]
    assert pd.read_csv(tmp_path / "out/factors.csv")["role"].tolist() == ["exposure's own"]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Hits adjusted for every factor" in page
    assert "Latent factors" in page


def test_reffree_cellmix_finds_several_types_in_real_blood_and_one_in_noise(validation_data):
    betas = pd.read_csv(validation_data / "cohorts/arthritis-100/betas.csv.gz", index_col=0)
    noise = frame(np.random.default_rng(0).normal(0.5, 0.03, (500, 40)))
    options = {"correct": "reffree-cellmix", "p_values": "limma", "settings": {"iterations": 2}}
    sheets = (pd.DataFrame({"x": np.arange(each.shape[1]) % 2}, each.columns) for each in (betas, noise))
    real, null = (
        cytowas.ewas(each, sheet, "~ x", **options) for each, sheet in zip((betas, noise), sheets, strict=True)
    )
    assert real.estimates["proportions"].shape[1] > null.estimates["proportions"].shape[1] == 1


def uneven_study(loadings, rng):
    """A factor that varies only among the cases and explains 40% of being one, beside a batch that is unrelated."""
    case = np.arange(80) % 2
    dose = case * rng.gamma(1.3, 1 / 1.3, 80)
    batch = np.outer(rng.normal(0, 0.01, 1500), rng.normal(size=80))
    betas = frame(0.5 + np.outer(loadings, dose) + batch + rng.normal(0, 0.02, (1500, 80)))
    return betas, pd.DataFrame({"x": case, "reversed": 1 - case, "level": np.tile(list("abac"), 20)}, betas.columns)


@pytest.mark.parametrize("model", ["~ x", "~ reversed", "~ level"])
def test_effects_whose_size_varies_widely_between_cases_are_kept(model):
    rng, affected = np.random.default_rng(0), np.arange(1500) < 450
    betas, sheet = uneven_study(affected * rng.uniform(0.02, 0.05, 1500) * rng.choice([-1, 1], 1500), rng)
    ours, limma = (cytowas.ewas(betas, sheet, model, **options) for options in ({}, LIMMA))
    assert ours.factors["role"].tolist() == ["adjusted", "exposure's own"]
    assert (ours.results["effect"] / limma.results["effect"])[affected].median() == pytest.approx(1, abs=0.1)
    assert hits(ours)[affected].mean() > 0.9
    assert hits(ours)[~affected].sum() < 0.08 * hits(ours).sum()


def test_a_hidden_batch_that_varies_only_among_cases_is_still_adjusted_for():
    rng = np.random.default_rng(0)
    study = uneven_study(rng.normal(0, 0.02, 1500), rng)
    assert hits(cytowas.ewas(*study, "~ x", **LIMMA)).sum() > 300
    assert hits(cytowas.ewas(*study, "~ x")).sum() <= 1
