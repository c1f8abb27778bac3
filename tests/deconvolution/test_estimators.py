import subprocess
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import cytowas

METHODS = ["auto", "houseman", "nnls", "rpc", "cbs"]
TOLERANCE = {"houseman": 1e-8, "nnls": 1e-8, "rpc": 1e-8, "cbs": 1e-3}


def error(betas, panel, truth, method):
    fractions = cytowas.deconvolve(betas, panel=panel, method=method).fractions
    return (((fractions - truth) ** 2).mean() ** 0.5).mean()


@pytest.mark.parametrize("method", TOLERANCE)
def test_equals_r_on_simulated_data_with_missing_values(method, expected):
    fractions = cytowas.deconvolve(expected / "betas.csv", panel=expected / "panel.csv", method=method).fractions
    in_r = pd.read_csv(expected / f"{method}.csv", index_col=0)
    pd.testing.assert_frame_equal(fractions, in_r, rtol=0, atol=TOLERANCE[method])


@pytest.mark.parametrize("name", [*TOLERANCE, "missing_houseman"])
def test_equals_minfi_and_epidish_on_real_blood(name, validation_data):
    folder, method = validation_data / "expected/deconvolution", name.removeprefix("missing_")
    betas = validation_data / "cohorts/arthritis-50/betas.csv.gz"
    betas = betas if name == method else folder / "ra_epidish_missing_input.csv.gz"
    result = cytowas.deconvolve(betas, panel=validation_data / "panels/epidish/centDHSbloodDMC.csv.gz", method=method)
    in_r = pd.read_csv(folder / f"ra_epidish_{name}.csv.gz", index_col=0).astype(float)
    pd.testing.assert_frame_equal(result.fractions, in_r, rtol=0, atol=TOLERANCE[method])
    assert not result.diagnostics["poor_fit"].any()


@pytest.mark.parametrize("method", ["auto", "houseman", "nnls", "rpc"])
def test_exact_mixtures_and_pure_cells_are_recovered(method, study):
    means = cytowas.load_panel("blood6-450k").means
    truth = pd.concat([study.fractions, pd.DataFrame(np.eye(6), means.columns, means.columns)])
    assert error(means @ truth.T, means, truth, method) < 1e-7


@pytest.mark.parametrize("method", METHODS)
def test_one_sample_never_changes_another(method, expected):
    betas, panel = pd.read_csv(expected / "betas.csv", index_col=0), expected / "panel.csv"
    together = cytowas.deconvolve(betas.assign(empty=np.nan, flat=0.5), panel=panel, method=method)
    alone = cytowas.deconvolve(betas[["S07"]], panel=panel, method=method)
    pd.testing.assert_frame_equal(alone.fractions, together.fractions.loc[["S07"]], rtol=0, atol=1e-10)
    assert together.fractions.loc["empty"].isna().all()
    assert together.diagnostics.loc["empty", "poor_fit"]


def test_auto_withstands_failed_probes_and_other_preprocessing(study):
    rng = np.random.default_rng(0)
    betas = (0.06 + 0.85 * study.betas).mask(rng.random(study.betas.shape) < 0.05, rng.random(study.betas.shape))
    errors = {method: error(betas, "blood6-450k", study.fractions, method) for method in ("auto", "houseman")}
    assert errors["auto"] < 0.007 < 0.02 < errors["houseman"]
    np.testing.assert_allclose(cytowas.deconvolve(betas).fractions.sum(axis=1), 1)


def test_auto_is_sound_when_two_profiles_add_up_to_a_constant():
    rng = np.random.default_rng(0)
    first = rng.choice([0.1, 0.9], 200) + rng.normal(0, 0.02, 200)
    means = pd.DataFrame({"A": first, "B": 1 - first}, [f"cg{i:08d}" for i in range(200)])
    truth = pd.DataFrame(rng.dirichlet([1, 1], 30), [f"S{i}" for i in range(30)], means.columns)
    assert error(means @ truth.T + rng.normal(0, 0.03, (200, 30)), means, truth, "auto") < 0.005


@pytest.mark.parametrize("failed", [0, 0.01])
def test_auto_beats_rpc_and_houseman_across_sources(failed, validation_data):
    names = {"CD4": "CD4T", "CD8": "CD8T", "B": "Bcell", "MO": "Mono", "GR": "Gran", "Neu": "Gran", "Neutro": "Gran"}
    truth = pd.read_csv(validation_data / "cohorts/koestler-fractions/truth.csv", index_col=0)
    truth = truth.div(truth.sum(axis=1), axis=0)
    adult = ("epidish/cent*lood*", "ewastools/[RS]*", "idol*/*.gz", "minfi600/*.gz")
    paths = sorted(
        path for pattern in adult for path in validation_data.glob(f"panels/{pattern}") if path.suffix == ".gz"
    )
    sources = [pd.read_csv(path, index_col=0).rename(columns=names)[truth.columns] for path in paths]
    rng, errors = np.random.default_rng(0), []
    for panel, other in permutations(sources, 2):
        if len(shared := panel.index.intersection(other.index)) >= 100:
            betas = (other.loc[shared] @ truth.T + rng.normal(0, 0.02, (len(shared), len(truth)))).clip(0, 1)
            betas = betas.mask(rng.random(betas.shape) < failed, rng.random(betas.shape))
            errors.append([error(betas, panel.loc[shared], truth, method) for method in ("auto", "rpc", "houseman")])
    auto, rpc, houseman = np.mean(errors, axis=0)
    assert auto < min(rpc, 0.8 * houseman)


@pytest.mark.parametrize("built", [False, True])
def test_real_mixtures_are_estimated_as_well_as_by_houseman_and_covered(built, validation_data):
    mixed, truth, purified, sheet = (
        pd.read_csv(validation_data / "cohorts/houseman-mixtures" / name, index_col=0)
        for name in ("mixtures_betas.csv.gz", "mixtures_truth.csv", "sorted_betas.csv.gz", "sorted_samples.csv")
    )
    sheet = sheet[~sheet["cell_type"].isin(["control", "PanT"])]
    means = purified.T.groupby(sheet["cell_type"]).mean().T
    panel = cytowas.build_panel(purified[sheet.index], sheet, folds=0) if built else means
    intervals = cytowas.deconvolve(mixed, panel=panel).intervals.replace({"CD4T": "T", "CD8T": "T"})
    found = intervals.groupby(["sample", "cell_type"])[["fraction", "lower", "upper"]].sum()
    found["true"] = truth.stack()
    # Houseman's method has 0.0352 with either panel.
    assert np.sqrt(np.square(found["fraction"] - found["true"]).groupby("cell_type").mean()).mean() < 0.0352
    assert found["true"].between(found["lower"], found["upper"]).mean() >= 0.8


def test_a_small_deconvolution_loads_neither_numba_nor_scipy(expected):
    code = (
        "import sys, cytowas; cytowas.deconvolve(sys.argv[1], panel=sys.argv[2]).intervals;"
        "assert not {'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, expected / "betas.csv", expected / "panel.csv"], check=True)
