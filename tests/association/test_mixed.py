import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from cytowas.association.corrections.ewasher.mixed_model import decompose, fit_at, fit_reml


def grouped(share, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(30), rng.integers(1, 6, 30))
    design = np.column_stack([np.ones(len(codes)), rng.normal(size=len(codes)), codes % 2])
    rows = np.sqrt(share) * rng.normal(size=(n_rows, 30))[:, codes]
    rows += np.sqrt(1 - share) * rng.normal(size=rows.shape) + design @ [1, 0.5, 0]
    return rows, design, (codes[:, None] == codes) * 1.0


def fitted(rows, design, kinship):
    spectrum = decompose(kinship)
    return fit_reml(spectrum.rotate(rows), spectrum.rotate(design.T).T, spectrum)


def dense_reml(share, y, design, kinship):
    """The likelihood of error contrasts, with no spectral shortcut."""
    contrasts = np.linalg.qr(design, mode="complete")[0][:, design.shape[1] :]
    covariance = contrasts.T @ (share * kinship + (1 - share) * np.eye(len(y))) @ contrasts
    z = contrasts.T @ y
    variance = z @ np.linalg.solve(covariance, z) / len(z)
    return -(np.linalg.slogdet(covariance)[1] + len(z) * (np.log(2 * np.pi * variance) + 1)) / 2


@pytest.mark.parametrize("share", [0.0, 0.4, 0.95])
def test_fit_reml_finds_the_maximum_of_the_dense_likelihood(share):
    rows, design, kinship = grouped(share, 4)
    fit = fitted(rows, design, kinship)
    for y, found, height in zip(rows, fit.share, fit.log_likelihood, strict=True):
        best = optimize.minimize_scalar(
            lambda h, y=y: -dense_reml(h, y, design, kinship), bounds=(0, 0.9999), options={"xatol": 1e-8}
        )
        assert found == pytest.approx(best.x, abs=2e-5)
        assert height == pytest.approx(-best.fun, abs=1e-6)
    assert fitted(rows[:1], design, kinship).share == pytest.approx(fit.share[0], abs=1e-8)


def test_fit_reml_recovers_the_truth_with_honest_errors():
    fit = fitted(*grouped(0.6, 2000))
    assert fit.share.mean() == pytest.approx(0.6, abs=0.03)
    assert fit.coefficients.mean(axis=0) == pytest.approx([1, 0.5, 0], abs=0.02)
    t = fit.coefficients[:, 2] / np.sqrt(fit.variance * fit.unscaled_covariance[:, 2, 2])
    assert t.std() == pytest.approx(1, abs=0.08)


def test_null_fit_equals_fastlmm(validation_data):
    folder = validation_data / "expected" / "hnscc"
    betas = pd.read_csv(folder / "input_beta.csv.gz", index_col=0).dropna().to_numpy()
    samples, expected = (pd.read_csv(folder / f"{name}.csv.gz") for name in ("input_samples", "lmm_null"))
    kept = betas[(betas.mean(axis=1) >= 0.2) & (betas.mean(axis=1) <= 0.8)]
    z = (kept - kept.mean(axis=1, keepdims=True)) / kept.std(axis=1, keepdims=True)
    spectrum = decompose(z.T @ z / len(z))
    y = spectrum.rotate(samples[["case"]].to_numpy(float).T)
    design = spectrum.rotate(np.vstack([np.ones(len(samples)), samples["age"]])).T

    fit = fit_at(y, design, spectrum, expected["h2"].to_numpy())
    np.testing.assert_allclose(-fit.log_likelihood, expected["neg_reml_loglik"], atol=1e-8, rtol=0)
    np.testing.assert_allclose(fit.variance, expected["sigma2"], atol=1e-10, rtol=0)
    assert fit_reml(y, design, spectrum).share[0] == pytest.approx(expected["h2"].iloc[-1], abs=1e-4)
