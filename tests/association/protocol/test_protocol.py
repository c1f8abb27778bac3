"""Filters, trimming, descriptive statistics and the account of exclusions."""

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.association.protocol.filters import CpgFilter
from cytowas.errors import InputError
from cytowas.matrix.blocks import BlockMatrix
from cytowas.numerics.significance import benjamini_hochberg


@pytest.fixture(scope="module")
def cohort(expected):
    return tuple(pd.read_csv(expected / "outcomes" / f"{name}.csv", index_col=0) for name in ("betas", "samples"))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("~ case + age", {}),
        ("~ case + age", {"p_values": "ols", "trim": 3}),
        ("age ~ methylation + sex", {"correct": "none"}),
    ],
)
def test_filters_change_the_multiplicity_and_no_p_value(study, model, options):
    cpgs = study.betas.index
    chromosomes = pd.DataFrame({"cpg": cpgs, "chr": ["X", "1", "2"] * 500, "pos": np.arange(1, 1501)})
    whole = cytowas.ewas(study.betas, study.samples, model, **options)
    filters = {"cpgs": list(cpgs[:90]), "exclude": list(cpgs[60:120]), "autosomes": True, "annotation": chromosomes}
    part = cytowas.ewas(study.betas, study.samples, model, **filters, **options)
    kept = [cpg for position, cpg in enumerate(cpgs[:60]) if position % 3]
    assert list(part.results.index) == list(part.unadjusted.index) == kept
    columns = whole.results.filter(["effect", "se", "p", "p_strict", "mean", "n_trimmed"]).columns
    np.testing.assert_allclose(part.results[columns], whole.results.loc[kept, columns], rtol=1e-9)
    np.testing.assert_allclose(part.results["fdr"], benjamini_hochberg(part.results["p"].to_numpy()))
    np.testing.assert_allclose(part.results["bonferroni"], np.minimum(40 * part.results["p"], 1))
    assert "1,410 not on a list of 90 to test, and 30 on a list of 60 to exclude, and 20 not known" in part.methods


@pytest.mark.parametrize(
    ("data", "listed", "rows"),
    [
        (["cg00000001_BC11", "cg00000001_BC12", "cg00000002_TC21"], ["cg00000001"], [0, 1]),
        (["cg00000001_BC11", "cg00000001_BC12", "cg00000002_TC21"], ["cg00000001_BC12"], [1]),
        (["cg00000001", "cg00000002", "cg00000003"], ["cg00000002_TC21", "CG00000003"], [1, 2]),
    ],
)
def test_lists_match_across_arrays(data, listed, rows):
    matrix = BlockMatrix(pd.Index(data), pd.Index(["a"]), np.zeros((3, 1)))
    assert list(CpgFilter.read(listed, None, False).apply(matrix)[0]) == rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpgs": ["cg99999999"]}, "names none of the CpGs"),
        ({"cpgs": ["cg00000001"], "exclude": ["cg00000001"]}, "No CpG is left"),
        ({"autosomes": True}, "needs the CpGs' chromosomes"),
        ({"trim": 0.05}, "usually 3"),
        ({"p_values": "sandwich", "correct": "ewasher"}, "not to ewasher"),
        ({"model": "case ~ methylation", "robust": True}, "outliers in a predictor"),
    ],
)
def test_a_mistake_is_named(cohort, options, message):
    with pytest.raises(InputError, match=message):
        cytowas.ewas(*cohort, **{"model": "~ case", "correct": "none", **options})


@pytest.mark.parametrize(
    ("model", "options"), [("~ case + age", {}), ("~ case", {"robust": True}), ("case ~ methylation", {"scale": "m"})]
)
def test_each_cpg_is_described_in_the_samples_analysed(cohort, model, options):
    betas, samples = cohort
    results = cytowas.ewas(betas, samples, model, subset="age > 40", correct="none", **options).results
    used, cases = betas.loc[:, samples["age"] > 40], samples.index[(samples["case"] == 1) & (samples["age"] > 40)]
    np.testing.assert_allclose(results[["mean", "sd", "min", "max"]], used.T.agg(["mean", "std", "min", "max"]).T)
    assert list(results["n_cases"]) == list(used[cases].count(axis=1))
    assert list(results["n_controls"]) == list(used.drop(columns=cases).count(axis=1))


def test_trimming_is_counted_for_each_cpg_and_sample(cohort):
    betas, samples = cohort[0].copy(), cohort[1]
    betas.iloc[:3, 0] = 0.99
    result = cytowas.ewas(betas, samples, "~ case", correct="none", trim=3)
    low, high = (betas.quantile(share, axis=1) for share in (0.25, 0.75))
    far = betas.lt(low - 3 * (high - low), axis=0) | betas.gt(high + 3 * (high - low), axis=0)
    assert list(result.results["n_trimmed"]) == list(far.sum(axis=1))
    assert list(result.results["n"]) == list(betas.mask(far).count(axis=1))
    assert result.trimmed.to_dict("list") == {"missing": list(betas.isna().sum()), "trimmed": list(far.sum())}
    assert result.results["max"].max() < 0.99
    assert "more than 3 interquartile ranges" in result.methods


def test_table_one_and_the_methods_account_for_everyone(cohort):
    betas, samples = cohort[0], cohort[1].copy()
    samples.loc[samples.index[samples["age"] > 40][:2], "bmi"] = np.nan
    samples.loc[samples.index[samples["sex"] == "f"][0], "sex"] = "F"
    result = cytowas.ewas(betas, samples, "case ~ methylation + bmi + sex", subset="age > 40", correct="none")
    used, table = samples[samples["age"] > 40].dropna(), result.table_one
    bmi = table.loc["bmi"].set_index("samples")
    assert list(bmi["missing"]) == [2, 0, 0, 0]
    assert bmi.loc["all", "mean"] == pytest.approx(samples["bmi"].mean())
    assert bmi.loc["cases", "median"] == pytest.approx(used["bmi"][used["case"] == 1].median())
    sexes = table.loc["sex"].set_index(["samples", "level"]).sort_index()
    assert sexes.loc["analysed", "n"].to_dict() == used["sex"].str.lower().value_counts().to_dict()
    assert f"{(samples['age'] <= 40).sum()} outside the subset (age > 40) and 2 with no value for bmi" in result.methods
    assert not any(name in result.methods for name in samples.index)


def test_the_command_saves_it_all(cohort, expected, command, tmp_path):
    (tmp_path / "bad.txt").write_text("cg00000002\n")
    folder, model = expected / "outcomes", "Surv(time, event) ~ methylation + age"
    options = "--correct", "none", "--trim", 3, "--exclude", tmp_path / "bad.txt", "--export", "metal"
    status, _, messages = command(
        "ewas",
        folder / "betas.csv",
        "--samples",
        folder / "samples.csv",
        "--model",
        model,
        *options,
        "-o",
        tmp_path / "out",
    )
    assert status == 0, messages
    results = pd.read_csv(tmp_path / "out/results.csv", index_col=0)
    assert (len(results), set(results["status"])) == (7, {"fitted"})
    assert results["n_events"].max() <= cohort[1]["event"].sum()
    assert {"trimmed.csv", "table_one.csv", "metal.txt"} <= {path.name for path in (tmp_path / "out").iterdir()}
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "log hazard ratio" in report
    assert f"{cohort[1]['age'].mean():.4g} ({cohort[1]['age'].std():.3g})" in report
