import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import cytowas
from cytowas.numerics.constrained import solve_nonnegative
from cytowas.selection.idol import Problem, increments, search
from cytowas.selection.leave_one_out import leave_one_out, mean_scores


def refits(design, rows, capped):
    """Each fit solved afresh: (rows, terms, observations + 1)."""
    kept = [np.arange(design.shape[1]) != left_out for left_out in range(design.shape[1] + 1)]
    total = "at_most_one" if capped else "free"
    fits = [solve_nonnegative((design[:, k] @ design[:, k].T)[None], rows[:, k] @ design[:, k].T, total) for k in kept]
    return np.stack(fits, axis=2)


@pytest.mark.parametrize("constraint", ["houseman", "nnls"])
def test_one_iteration_equals_r(constraint, in_r):
    expected, truth = in_r("idol_leave_one_out"), in_r("idol_training_truth")
    library = expected.index.drop("none")
    means, betas = in_r("idol_candidates").loc[library], in_r("idol_training_betas").loc[library]
    problem = Problem(means.to_numpy().T, betas.to_numpy().T, np.eye(6), truth.to_numpy())
    ours = np.column_stack(problem.scores(np.arange(len(library)), capped=constraint == "houseman"))
    wanted = expected.loc[[*library, "none"], [f"{constraint}_mean_rmse", f"{constraint}_mean_r2"]]
    np.testing.assert_allclose(ours, wanted, rtol=0, atol=1e-8)


@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(2, 30), st.sampled_from([0, 0.01, 0.3]), st.booleans())
def test_fast_leave_one_out_equals_plain_refits(seed, k, spare, noise, capped):
    rng = np.random.default_rng(seed)
    design = rng.random((k, k + spare))
    # Absent types and totals around 1 put the solutions on and near every constraint.
    truth = rng.dirichlet(np.ones(k), 8) * (rng.random((8, k)) > 0.3) * rng.choice([0.9, 1, 1.3], (8, 1))
    rows = truth @ design + rng.normal(0, noise, (8, k + spare))
    fast = leave_one_out(design, rows, np.arange(k + spare), capped)
    np.testing.assert_allclose(fast, refits(design, rows, capped), rtol=0, atol=1e-8)


def test_leave_one_out_is_exact_when_leaving_out_changes_which_constraints_bind():
    rng = np.random.default_rng(0)
    design = rng.random((4, 12))
    rows = rng.dirichlet([1, 1, 0.1, 0.1], 60) @ design + rng.normal(0, 0.1, (60, 12))
    plain = refits(design, rows, True)
    for binds in (plain == 0, plain.sum(axis=1) > 1 - 1e-12):
        assert (binds & ~binds[..., -1:]).any()
        assert (~binds & binds[..., -1:]).any()
    np.testing.assert_allclose(leave_one_out(design, rows, np.arange(12), True), plain, rtol=0, atol=1e-10)


def test_leaving_out_a_types_only_marker_still_gives_a_best_fit():
    design = np.array([[1.0, 0, 0, 0], [0, 1, 0.5, 0.2]])
    fits = leave_one_out(design, np.array([[0.3, 0.6]]) @ design, np.arange(4), True)
    np.testing.assert_allclose(fits[0, 1], 0.6)
    np.testing.assert_allclose(fits[0, 0, 1:], 0.3)


def test_scores_sum_the_types_of_a_coarse_measure():
    rng = np.random.default_rng(0)
    fits, truth, parts = rng.random((9, 3, 4)), rng.random((9, 2)), np.array([[1.0, 0], [1, 0], [0, 1]])
    fits[:, 2, 3] = 0.0
    rmse, r2 = mean_scores(fits, parts, truth)
    summed = fits[:, :, 0] @ parts
    assert rmse[0] == pytest.approx(np.sqrt(((summed - truth) ** 2).mean(axis=0)).mean())
    assert r2[0] == pytest.approx(np.mean([np.corrcoef(summed[:, i], truth[:, i])[0, 1] ** 2 for i in range(2)]))
    assert r2[3] == pytest.approx(np.corrcoef(fits[:, :2, 3].sum(axis=1), truth[:, 0])[0, 1] ** 2 / 2)


@pytest.mark.parametrize("delta", [0, 0.2, 0.5, 1])
def test_increments_follow_the_papers_polar_form(delta):
    rmse, r2 = np.random.default_rng(0).random((2, 30))
    u, v = ((score[:-1] - score[-1]) / score[:-1].std(ddof=1) for score in (rmse, r2))
    radius, angle = np.sqrt(delta * u**2 + (1 - delta) * v**2), np.arctan2(-(1 - delta) * v, delta * u)
    np.testing.assert_allclose(increments(rmse, r2, delta), radius * np.cos(angle - np.pi / 4), atol=1e-12)
    assert not increments(np.ones(5), np.ones(5), delta).any()


@pytest.fixture(scope="module")
def problem():
    """Simulated candidates, of which the last 60 are far noisier in the mixtures."""
    rng = np.random.default_rng(3)
    means, truth = rng.random((3, 120)), rng.dirichlet(np.ones(3), 40)
    noise = rng.standard_normal((40, 120)) * np.repeat([0.01, 0.2], 60)
    return Problem(means, truth @ means + noise, np.eye(3), truth)


def test_one_update_follows_equations_3_and_4(problem):
    found = search(problem, 120, 1, 0.5, np.random.default_rng(0))
    updated = expit(increments(*problem.scores(np.arange(120)), 0.5)) + 0.5
    np.testing.assert_allclose(found.probabilities, updated / updated.sum())


def test_the_search_finds_the_reliable_cpgs_and_survives_many_iterations(problem):
    found = search(problem, 20, 2500, 0.5, np.random.default_rng(0))
    assert (found.library < 60).mean() >= 0.9
    assert set(found.library) == set(np.argsort(-found.probabilities)[:20])
    assert found.history[-50:, 0].mean() < 0.3 * found.history[:5, 0].mean()


def test_idol_beats_random_libraries_on_new_donors(cells):
    built = cytowas.build_panel(*cells.purified(8), select="idol", size=40, iterations=200, folds=0)
    (betas, truth), means = cells.mixed(150), pd.DataFrame(cells.means, cells.cpgs, built.panel.cell_types)

    def error(library):
        return ((cytowas.deconvolve(betas, panel=means.loc[library], method="houseman").fractions - truth) ** 2).mean(
            axis=None
        )

    randoms = [built.sweep.candidates.sample(40, random_state=seed).index for seed in range(10)]
    assert error(built.panel.means.index) < min(map(error, randoms))


@pytest.mark.parametrize("tolerance", [0, 100])
def test_the_sweep_keeps_the_smallest_size_within_tolerance(tolerance, cells):
    options = {"size": [80, 6, 40], "iterations": 7, "tolerance": tolerance, "folds": 0}
    built = cytowas.build_panel(*cells.purified(4), select="idol", **options)
    sizes = built.sweep.sizes
    assert len(built.panel.means) == sizes["chosen"].idxmax() == (6 if tolerance else sizes["training_rmse"].idxmin())
    assert sizes["training_rmse"].idxmin() != 6
    assert len(built.sweep.history) == 7


def test_by_default_a_library_is_at_most_half_the_candidates(cells):
    built = cytowas.build_panel(*cells.purified(4), select="idol", candidates=20, iterations=2, folds=0)
    assert list(built.sweep.sizes.index) == [len(built.sweep.candidates) // 2]


def test_training_takes_coarse_percentages_in_any_order(cells):
    betas, truth = cells.mixed(8)
    betas.iloc[:50, 0] = np.nan
    coarse = pd.DataFrame({"lymphocytes": truth[["Bcell", "CD4T", "NK"]].sum(axis=1), "Granulocytes": truth["Gran"]})
    options = {"select": "idol", "size": 40, "iterations": 20, "train": betas, "folds": 2}
    built = cytowas.build_panel(*cells.purified(4), truth=(100 * coarse).iloc[::-1], **options)
    same = cytowas.build_panel(*cells.purified(4), truth=coarse, **options)
    pd.testing.assert_frame_equal(built.panel.means, same.panel.means)
    assert not built.sweep.candidates.index.isin(cells.cpgs[:50]).any()
    held_out = built.cross_validation.query("mixtures == 'measured' and method == 'houseman'").set_index("cell_type")
    assert held_out["n"].to_dict() == {"lymphocytes": 8, "Granulocytes": 8}
    assert built.sweep.sizes["training_rmse"].item() < held_out["rmse"].mean() < 0.1
