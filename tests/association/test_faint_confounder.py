import numpy as np
import pandas as pd
import pytest

import cytowas


def analysed(seed, batch_sd=0.0, effect_sd=0.0, missing=0.0, **options):
    """Unit noise, a batch that cases nearly determine, and small true effects everywhere."""
    rng, case = np.random.default_rng(seed), np.arange(100) % 2
    slopes = rng.normal(0, [batch_sd, effect_sd], (3000, 2))
    values = rng.standard_normal((3000, 100)) + slopes @ [rng.normal(4 * case), case]
    values[rng.random(values.shape) < missing] = np.nan
    betas = pd.DataFrame(0.5 + 0.02 * values).add_prefix("S")
    return cytowas.ewas(betas, pd.DataFrame({"case": case}, betas.columns), "~ case", correct="latent", **options)


@pytest.mark.parametrize("missing", [0, 0.05])
def test_a_batch_below_the_edge_of_the_noise_is_found_through_the_exposure(missing):
    runs = [analysed(seed, batch_sd=0.04, missing=missing) for seed in range(3)]
    assert all(any("too faint" in note for note in run.notes) for run in runs)
    assert sum(len(analysed(seed, batch_sd=0.04, missing=missing, factors=0).hits) for seed in range(3)) > 15
    assert sum(len(run.hits) for run in runs) <= 2
    assert max(run.inflation for run in runs) < 1.15


def test_a_batch_too_faint_to_adjust_for_widens_the_errors():
    runs = {seed: analysed(seed, batch_sd=0.022) for seed in range(8)}
    widened = {seed: run for seed, run in runs.items() if any("widened by" in note for note in run.notes)}
    assert len(widened) >= 3
    for seed, run in widened.items():
        plain = analysed(seed, batch_sd=0.022, p_values="limma")
        assert plain.inflation > 1.1
        assert run.inflation == pytest.approx(1, abs=0.1)
        pd.testing.assert_series_equal(run.results["effect"], plain.results["effect"])


def test_widespread_true_effects_are_not_taken_for_one():
    for seed in range(3):
        run = analysed(seed, effect_sd=0.16)
        assert (run.covariates.shape[1], run.inflation > 1.4) == (0, True)
