import gzip
import json

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas.reproduce import koestler_null
from cytowas.simulation.leukocytes import CELL_TYPES, simulate_leukocytes

SMALL = {"size": [60, 120], "iterations": 20, "per_group": [20], "dissimilarity": [0.1], "repeats": 1, "threads": 1}
SORTED = ["CD4+ T cells", "CD8+ T cells", "CD56+ NK cells", "CD19+ B cells", "CD14+ Monocytes", "Granulocytes"]
COUNTED = ["cd4+ t cell", "cd8+ t cell", "natural killer cell", "b cell", "monocyte", "granulocyte"]


@pytest.fixture(scope="module")
def made():
    return simulate_leukocytes(1200, seed=2)


@pytest.fixture(scope="module")
def supplied(made):
    inputs = {"sorted": made.sorted, "samples": made.samples, "mixtures": made.mixtures, "truth": made.truth}
    return inputs, cytowas.reproduce_koestler(**inputs, **SMALL)


def series_matrix(path, betas, fields):
    betas = betas.set_axis([f"GSM{i}" for i in range(betas.shape[1])], axis=1)
    rows = [("geo_accession", betas.columns), *fields]
    head = [
        '!Series_title\t"Simulated"',
        *("\t".join([f"!Sample_{name}", *map('"{}"'.format, cells)]) for name, cells in rows),
    ]
    table = betas.to_csv(sep="\t", index_label="ID_REF")
    path.write_bytes(
        gzip.compress(
            "\n".join([*head, "!series_matrix_table_begin", table + "!series_matrix_table_end\n"]).encode(), 1
        )
    )
    return path


def test_false_positives_follow_dissimilarity_and_the_panels_error():
    means = cytowas.load_panel("blood6-450k").means
    errors = pd.DataFrame([[0.01] * 6, [0.04] * 6], ["close", "rough"], means.columns)
    usual = pd.Series([0.5, 0.1, 0.1, 0.1, 0.1, 0.1], means.columns)
    model = koestler_null.NullModel(means, pd.Series(100.0, means.index), usual, errors)
    studies = koestler_null.run_null(model, [100], [0, 0.05, 0.3], 8, 0, None)
    rates = koestler_null.summarise(studies).pivot_table("false_positive_rate", "dissimilarity", "adjustment")
    np.testing.assert_allclose(rates["true fractions"], 0.05, atol=0.012)
    assert (rates["no adjustment"].diff().dropna() > 0.1).all()
    excess = koestler_null.summarise(studies).pivot_table("excess", "dissimilarity", "adjustment")
    np.testing.assert_allclose(excess, rates.sub(rates["true fractions"], axis=0), atol=1e-12)
    far = rates.loc[0.3]
    assert far["true fractions"] < far["close"] < far["rough"] - 0.1 < far["no adjustment"] - 0.2


def test_errors_are_those_of_deconvolve_on_each_set(made, supplied):
    result = supplied[1]
    panel = result._validated.assessment.panels[2]
    errors = cytowas.deconvolve(made.mixtures, panel=panel, method="houseman").fractions - made.truth[CELL_TYPES]
    rmse = (errors**2).groupby(made.truth["set"]).mean() ** 0.5
    np.testing.assert_allclose(result.errors.loc["IDOL"], rmse.mean(axis=1))
    assert result.sizes["training_rmse"].min() == pytest.approx(result.errors.loc["IDOL", "AdultMixed"])
    assert set(result.evaluation.accuracy["set"]) == {"all", "MethodA", "MethodB"}
    assert (result.errors < 0.04).all(axis=None)


def test_held_out_fractions_have_no_say_in_the_panels(made, supplied):
    truth = made.truth.copy()
    truth.loc[truth.index[6:], CELL_TYPES] = truth[CELL_TYPES].to_numpy()[:5:-1]
    result = cytowas.reproduce_koestler(**supplied[0] | {"truth": truth}, **SMALL)
    pd.testing.assert_series_equal(result.errors["AdultMixed"], supplied[1].errors["AdultMixed"])
    assert result.errors["MethodA"].min() > 0.05


def test_series_matrices_laid_out_as_the_papers_need_no_sheets(made, supplied, tmp_path):
    labels = [*made.samples["cell_type"].map(dict(zip(CELL_TYPES, SORTED, strict=True))), "Whole blood", "Neutrophils"]
    purified = series_matrix(
        tmp_path / "sorted.txt.gz",
        made.sorted.join(made.mixtures.iloc[:, :2]),
        [("characteristics_ch1", [f"tissue/cell type: {label}" for label in labels])],
    )
    sources = np.where(made.truth["set"] == "AdultMixed", "Whole blood", "Reconstructed mixture")
    counts = [
        ("characteristics_ch1", [f"{name} (%): {100 * value}" for value in made.truth[column]])
        for column, name in zip(CELL_TYPES, COUNTED, strict=True)
    ]
    mixtures = series_matrix(tmp_path / "mixed.txt.gz", made.mixtures, [("source_name_ch1", sources), *counts])
    result = cytowas.reproduce_koestler(sorted=purified, mixtures=mixtures, **SMALL)
    assert not result.simulated
    pd.testing.assert_frame_equal(result.errors, supplied[1].errors, atol=1e-5)


def test_the_command_labels_simulated_arrays_and_mixes_given_fractions(command, made, tmp_path):
    made.truth.replace({"MethodA": "<mine>"}).to_csv(tmp_path / "truth.csv")
    small = "--quick", "--size", 60, "--iterations", 10, "--per-group", 20, "--repeats", 1, "--threads", 1
    inputs = "--truth", tmp_path / "truth.csv", "--panel", "blood6-450k"
    status, _, messages = command("reproduce", "koestler", *small, *inputs, "-o", tmp_path / "out")
    assert (status, "These arrays are simulated" in messages) == (0, True)
    assert json.loads((tmp_path / "out/run.json").read_text())["summary"]["simulated"]
    assert all(path.name.startswith("simulated_") for path in (tmp_path / "out").glob("*.csv"))
    errors = pd.read_csv(tmp_path / "out/simulated_errors.csv", index_col=0)
    assert errors.loc["blood6-450k", "<mine>"] < 0.03
    page = (tmp_path / "out/report.html").read_text()
    assert ("aliases them with the group" in page, "<mine>" in page) == (True, False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mixtures": None}, "both sorted= and mixtures="),
        ({"truth": None}, "needs truth="),
        ({"train": "absent"}, r"AdultMixed \(6\)"),
        ({"per_group": [3]}, "per_group is 3"),
        ({"dissimilarity": [0.9]}, "dissimilarity is 0.9"),
    ],
)
def test_mistakes_are_refused(supplied, changes, message):
    with pytest.raises(cytowas.InputError, match=message):
        cytowas.reproduce_koestler(**supplied[0] | SMALL | changes)


def test_settings_may_be_arrays():
    with pytest.raises(cytowas.InputError, match=r"dissimilarity is 0\.6"):
        cytowas.reproduce_koestler(size=np.array([40, 80]), dissimilarity=np.array([0, 0.6]))
