"""Repeated people, contradicted labels and confounded batches."""

import numpy as np
import pandas as pd
import pytest

import cytowas


def notes(result, text):
    return [note for note in result.notes if text in note]


def replicated(seed, people, copies, n_cpgs=1000):
    """Simulated people with no true effect, each measured as often as ``copies`` says."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), copies)
    values = rng.normal(0.5, 0.05, (n_cpgs, people))[:, person] + rng.normal(0, 0.015, (n_cpgs, len(person)))
    betas = pd.DataFrame(values).add_prefix("S")
    return betas, pd.DataFrame({"case": person % 2, "donor": [f"P{each}" for each in person]}, betas.columns)


@pytest.mark.parametrize("copies", [2, 3])
@pytest.mark.parametrize("columns", [["case"], ["case", "donor"]])
def test_repeats_are_grouped_as_the_user_would_have(columns, copies):
    betas, sheet = replicated(0, 20, copies)
    result = cytowas.ewas(betas, sheet[columns], "~ case")
    assert "20 sets of samples" in notes(result, "same DNA")[0]
    assert result.hits.empty
    pd.testing.assert_frame_equal(result.results, cytowas.ewas(betas, sheet, "~ case", group="donor").results)


def test_one_repeat_in_a_large_study_is_named_and_changes_nothing():
    betas, sheet = replicated(1, 150, [2] + [1] * 149)
    result, limma = (
        cytowas.ewas(betas, sheet[["case"]], "~ case", correct="none", p_values=p) for p in ("auto", "limma")
    )
    assert "S0 = S1." in notes(result, "same DNA")[0]
    pd.testing.assert_series_equal(result.results["se"], limma.results["se"])


@pytest.mark.parametrize("options", [{"correct": "sva"}, {"correct": "none", "p_values": "limma"}])
def test_a_published_test_stays_as_it_is_and_warns(options):
    betas, sheet = replicated(0, 20, 2)
    assert "gives false hits" in notes(cytowas.ewas(betas, sheet, "~ case", **options), "same DNA")[0]


def test_a_model_with_a_term_for_each_person_needs_no_groups():
    betas, sheet = replicated(0, 10, 2)
    assert not notes(cytowas.ewas(betas, sheet.assign(visit=np.arange(20) % 2), "~ visit + donor"), "same DNA")


def test_real_blood_is_taken_for_repeats_only_when_it_is_doubled(validation_data):
    betas = pd.read_csv(validation_data / "cohorts/arthritis-100/betas.csv.gz", index_col=0)
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"x": rng.standard_normal(100)}, betas.columns)
    assert not notes(cytowas.ewas(betas, sheet, "~ x", correct="none"), "same DNA")
    again = (betas.iloc[:, :20] + rng.normal(0, 0.02, (3000, 20))).clip(0, 1).add_suffix("_again")
    sheet = pd.concat([sheet, sheet.iloc[:20].add_suffix("_again", axis=0)])
    assert "20 sets" in notes(cytowas.ewas(betas.join(again), sheet, "~ x", correct="none"), "same DNA")[0]


@pytest.mark.parametrize("model", ["~ treated", "~ age + treated"])
def test_a_mislabelled_sample_is_named_and_erases_nothing(model):
    rng, treated = np.random.default_rng(0), np.arange(28) % 2
    values = rng.normal(0.4, 0.02, (2000, 28))
    values[:50] += np.outer(rng.uniform(0.08, 0.3, 50), treated)
    betas = pd.DataFrame(values).add_prefix("S")
    sheet = pd.DataFrame({"treated": treated, "age": rng.uniform(20, 80, 28)}, betas.columns)
    assert not notes(cytowas.ewas(betas, sheet, model), "contradicts")
    sheet.loc["S3", "treated"] = 0
    result = cytowas.ewas(betas, sheet, model, test="treated")
    assert "1 sample contradicts the label in treated: S3." in notes(result, "contradicts")[0]
    assert (result.results["fdr"][:50] < 0.05).all()


def test_real_slides_that_follow_the_cases_are_named(validation_data):
    folder = validation_data / "cohorts/arthritis-100"
    result = cytowas.ewas(folder / "betas.csv.gz", folder / "samples.csv", "~ case", correct="none")
    assert "case is confounded with slide, which explains 77%" in notes(result, "confounded")[0]


def test_a_randomised_study_gets_no_warning_and_an_aliased_one_says_so(study):
    plate = np.random.default_rng(0).choice(list("ABCD"), 60)
    assert not notes(cytowas.ewas(study.betas, study.samples.assign(plate=plate), "~ case"), "confounded")
    aliased = study.samples.assign(plate=study.samples["case"].map({0: "A", 1: "B"}))
    assert "cannot be told" in notes(cytowas.ewas(study.betas, aliased, "~ case"), "confounded with plate")[0]


def test_repeats_in_different_groups_stop_the_run():
    betas, sheet = replicated(0, 20, 2)
    sheet = sheet[["case"]].assign(chip=np.random.default_rng(0).permutation(40) // 8)
    with pytest.raises(cytowas.InputError, match="different groups of chip"):
        cytowas.ewas(betas, sheet, "~ case", group="chip")


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("subject", lambda sheet: np.where(sheet["case"], np.where(sheet["age"] > 50, "UC", "CD"), "control")),
        ("donor", lambda sheet: np.where(sheet["case"], sheet.index, "unknown")),
        ("patient_id", lambda sheet: (np.arange(len(sheet)) % 4 + 1) * sheet["case"]),
        ("socioeconomic_position", lambda sheet: sheet["case"] + sheet["age"] / 100),
        ("plate", lambda sheet: np.where(sheet["age"] > 50, "1,001", "1,002")),
        ("batch", lambda sheet: np.where(sheet["age"] > 70, np.inf, sheet["age"] / 7)),
    ],
)
def test_an_unused_column_with_a_suggestive_name_changes_nothing(name, make, study):
    plain = cytowas.ewas(study.betas, study.samples, "~ case", correct="latent")
    result = cytowas.ewas(study.betas, study.samples.assign(**{name: make}), "~ case", correct="latent")
    pd.testing.assert_frame_equal(result.results, plain.results)


def test_samples_on_the_other_groups_plate_are_not_called_mislabelled():
    rng, case = np.random.default_rng(0), np.arange(120) % 2
    plate = case ^ (np.arange(120) < 8)
    betas = pd.DataFrame(rng.normal(0.5, 0.02, (600, 120)) + np.outer(rng.normal(0, 0.03, 600), plate)).add_prefix("S")
    sheet = pd.DataFrame({"case": case, "plate": np.where(plate, "A", "B")}, betas.columns)
    assert not notes(cytowas.ewas(betas, sheet, "~ case"), "contradicts")
    sheet = pd.DataFrame({"case": plate, "sex": np.where(case, "F", "M")}, betas.columns)
    assert not notes(cytowas.ewas(betas, sheet, "~ case"), "contradicts")


def test_samples_that_saturate_together_are_not_one_person():
    data = cytowas.simulate_latent(rho=0.7, seed=1)
    result = cytowas.ewas(data.values, data.samples, "~ exposure", values="m", scale="m")
    assert not notes(result, "same DNA")
    assert (result.results["fdr"] < 0.05)[data.effects != 0].mean() > 0.9
