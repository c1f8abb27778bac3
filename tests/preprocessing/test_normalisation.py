"""Functional normalisation, BMIQ and mixed arrays, on simulated data."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.preprocessing import passes
from cytowas.preprocessing.normalisation.bmiq import bmiq
from cytowas.preprocessing.normalisation.funnorm import Distributions, Funnorm
from cytowas.preprocessing.quality.control_components import principal_components, scaled_summaries
from cytowas.preprocessing.signals import UnusableSampleError


def fit_funnorm(n_technical, sexes="FM" * 20, n_components=None):
    """Quantiles that follow so many of five factors in the controls, and differ by sex on X."""
    rng, n = np.random.default_rng(0), len(sexes)
    factors = np.linalg.qr(rng.normal(size=(n, 5)))[0]
    summaries = np.repeat(factors, [16, 11, 7, 5, 3], axis=1) + rng.normal(0, 0.01, (n, 42))
    quantiles = np.tensordot(factors[:, :n_technical], rng.normal(0, 20, (n_technical, 4, 2, 500)), 1)
    quantiles += rng.normal(size=quantiles.shape)
    quantiles[np.array(list(sexes)) == "F", 3] += n_components or 0
    fit = Funnorm.fit(
        None, lambda i: Distributions(None, quantiles[i], np.ones((2, 3))), summaries, list(sexes), n_components
    )
    return fit, scaled_summaries(summaries), quantiles


@pytest.mark.parametrize(("n_technical", "least", "most"), [(0, 0, 0), (5, 5, 5), (2, 2, 5)])
def test_cross_validation_finds_the_technical_components(n_technical, least, most):
    assert least <= fit_funnorm(n_technical)[0].n_components <= most


def test_the_cross_validated_error_equals_refitting_without_each_sample():
    fit, scaled, quantiles = fit_funnorm(2, "FM" * 5)
    design, values = np.c_[np.ones(10), principal_components(scaled).scores[:, :3]], quantiles.reshape(10, -1)
    slopes = [np.linalg.lstsq(np.delete(design, i, 0), np.delete(values, i, 0))[0] for i in range(10)]
    assert fit.errors[3] == pytest.approx(np.mean([(values[i] - design[i] @ slopes[i]) ** 2 for i in range(10)]))


def test_x_is_fitted_within_each_sex_when_both_are_numerous():
    assert not fit_funnorm(2, "F" * 20 + "M" * 10, 2)[0].within_sex
    fit, scaled, quantiles = fit_funnorm(2, "F" * 20 + "M" * 11, 2)
    scores = principal_components(scaled[20:]).scores[:, :2]
    expected = scores @ np.linalg.lstsq(scores, quantiles[20:, 3].reshape(11, -1))[0]
    assert_allclose([fit.within_sex["M"].explained(i)[3].ravel() for i in range(20, 31)], expected, atol=1e-9)


def test_funnorm_keeps_a_global_difference_that_quantile_erases(simulate_arrays, tmp_path):
    arrays = simulate_arrays(tmp_path, n_samples=12)
    arrays.betas.iloc[:600, ::3] *= 0.7
    for sample in range(12):
        arrays.scan(sample, gain=1 + sample // 3 / 3)
    gaps = {}
    for name, options in (("funnorm", {"components": 1}), ("quantile", {})):
        means = arrays.preprocess(normalise=name, **options).betas.mean()
        gaps[name] = means.iloc[1::3].mean() - means.iloc[::3].mean()
    assert gaps["funnorm"] == pytest.approx(0.15, abs=0.02)
    assert abs(gaps["quantile"]) < 0.02


def test_funnorm_resumes_both_of_its_passes(arrays, tmp_path, monkeypatch):
    def run(**options):
        return arrays.preprocess(normalise="funnorm", staging=tmp_path / "staging", **options)

    first = run(components=1).betas
    monkeypatch.setattr(passes, "_read", None)
    assert not run(components=2).betas.equals(first)
    monkeypatch.setattr(passes, "staged_intensities", None)
    assert_frame_equal(run(components=1).betas, first)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_funnorm_of_very_few_samples_removes_nothing(arrays, n):
    funnorm, noob = (arrays.preprocess(arrays.sheet.head(n), normalise=name).betas for name in ("funnorm", "noob"))
    assert (funnorm - noob).abs().mean(axis=None) < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [({"components": 2}, "goes with"), ({"normalise": "funnorm", "components": 5}, "6 samples allow at most 4")],
)
def test_components_that_cannot_be_used_are_refused(arrays, options, message):
    with pytest.raises(InputError, match=message):
        arrays.preprocess(**options)


def two_types(n=40_000):
    rng, kinds = np.random.default_rng(0), np.resize([0, 1, 2, 2], n)
    shapes = np.array([(2, 40), (5, 5), (40, 2)])[rng.choice(3, n, p=[0.4, 0.2, 0.4])]
    return rng.beta(*shapes.T), SimpleNamespace(kinds=kinds, by_kind={2: np.flatnonzero(kinds == 2)})


@pytest.mark.parametrize("compression", [1, 0.8])
def test_bmiq_undoes_the_compression_of_type_ii_and_keeps_its_order(compression):
    truth, layout = two_types()
    second = layout.kinds == 2
    seen = np.where(second, 0.5 + compression * (truth - 0.5), truth)
    adjusted = bmiq(seen, layout)
    assert (adjusted[~second] == seen[~second]).all()
    assert np.abs(adjusted - truth)[second].mean() < (0.005 if compression == 1 else 0.02)
    assert stats.spearmanr(adjusted[second], seen[second]).statistic > 0.99999
    assert_allclose(bmiq(np.roll(seen, 4), layout), np.roll(adjusted, 4))


def test_bmiq_refuses_a_sample_without_three_states():
    truth, layout = two_types()
    with pytest.raises(UnusableSampleError, match="BMIQ"):
        bmiq(0.85 + truth / 10, layout)


@pytest.fixture
def newer(arrays, simulate_arrays, tmp_path):
    """Four samples on a second array: 500 of the first's CpGs in another order, with suffixes and one replicate."""
    betas = arrays.betas.iloc[[*range(400, 0, -1), 7, *range(500, 600)], :4]
    betas.index += ["_BC22" if row == 400 else "_TC21" for row in range(len(betas))]
    return simulate_arrays(tmp_path / "newer", betas, seed=1)


@pytest.mark.parametrize("normalise", ["noob", "funnorm"])
def test_kinds_of_array_are_processed_apart_and_joined_on_shared_cpgs(arrays, newer, normalise):
    names = [*arrays.sheet.index, *newer.sheet.index][::-1]
    result = cytowas.preprocess(
        [arrays.idats, newer.idats],
        pd.DataFrame({"well": names}),
        manifest=[newer.manifest.rename(newer.folder / "v2.csv"), arrays.manifest],
        normalise=normalise,
    )
    older = arrays.preprocess(normalise=normalise).betas
    alone = newer.preprocess(normalise=normalise, manifest=newer.folder / "v2.csv").betas
    expected = older.join(alone.groupby(alone.index.str[:10]).mean(), how="inner")[names]
    assert_frame_equal(result.betas, expected, check_names=False, atol=1e-6)
    assert result.samples["array"].tolist() == ["v2.csv"] * 4 + ["manifest.csv"] * 6
    assert result.annotation.index.equals(expected.index)
    assert result.dropped_probes[["cg00000450", "cg00000300"]].tolist() == ["not_shared", "snp"]
    assert result.detection_p.shape == (1101, 10)
    assert "column array in the model" in " ".join(result.notes)


def test_a_kind_without_its_manifest_is_named(arrays, newer, command, tmp_path):
    status, _, messages = command("preprocess", tmp_path, "--manifest", arrays.manifest, "-o", tmp_path / "out")
    assert status == 1
    assert f"{newer.path(0, 'Grn')} has" in messages


def test_real_27k_and_450k_arrays_take_their_own_manifests_and_controls(validation_data, command, tmp_path):
    data = validation_data / "arrays"
    options = [
        *("--manifest", data / "hm450-cutdown-idat/probes.csv", "--manifest", data / "manifests/hm27_probes.csv.gz"),
        *("--controls", data / "manifests/hm27_controls.csv", "--controls", data / "manifests/hm450_controls.csv"),
    ]
    status, _, messages = command(
        "preprocess", data / "hm450-cutdown-idat", data / "hm27-idat", *options, "--no-report", "-o", tmp_path
    )
    assert status == 0, messages
    assert pd.read_csv(tmp_path / "samples.csv")["array"].value_counts().to_dict() == {"probes.csv": 6, "27K": 5}
