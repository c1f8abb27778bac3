"""The check of a sheet's sex against beta values."""

import numpy as np
import pandas as pd
import pytest

import cytowas


def named(betas, sheet, model, annotation):
    """The samples in warnings, once for each time."""
    notes = cytowas.ewas(betas, sheet, model, annotation=annotation, correct="none").notes
    return [name for name in betas.columns for note in notes if "mix-up" in note and name in note]


def simulate(sexes):
    rng = np.random.default_rng(0)
    betas = pd.DataFrame(rng.choice([0.1, 0.85], (1500, 1)) + rng.normal(0, 0.02, (1500, len(sexes))))
    betas.index, betas.columns = [f"cg{i:08}" for i in range(1500)], [f"s{i:02}" for i in range(len(sexes))]
    on_x = np.arange(1500) % 10 == 0
    betas.loc[on_x & (betas.mean(axis=1) < 0.5), np.array(list(sexes)) == "F"] += 0.35
    return betas, pd.DataFrame({"cpg": betas.index, "chr": np.where(on_x, "X", "1"), "pos": 5})


BOTH = "F" * 10 + "M" * 10


@pytest.mark.parametrize(
    ("true", "stated", "placed", "model", "wrong"),
    [
        (BOTH, BOTH, True, "~ age", []),
        (BOTH, BOTH, False, "~ age", []),
        (BOTH, "M" + BOTH[1:], True, "~ age + Sex", [0]),
        (BOTH, "M" + BOTH[1:], False, "~ age + Sex", [0]),
        (BOTH, "1" + "2" * 9 + "1" * 10, False, "~ age", [0]),
        ("F" * 19 + "M", "F" * 20, True, "~ age", [19]),
        (BOTH, "FM" * 10, True, "~ age", [1, 3, 5, 7, 9, 10, 12, 14, 16, 18]),
        ("M" * 20, BOTH, True, "~ age", []),
    ],
)
def test_a_wrong_sex_is_named_once_with_positions_or_without(true, stated, placed, model, wrong):
    betas, annotation = simulate(true)
    sheet = pd.DataFrame({"Sex": list(stated), "age": np.random.default_rng(1).normal(50, 9, 20)}, betas.columns)
    assert named(betas, sheet, model, annotation if placed else None) == list(betas.columns[wrong])


def test_both_routes_find_the_woman_recorded_as_a_man_in_real_blood(validation_data):
    folder = validation_data / "regions/sex-chrX"
    betas = pd.read_csv(folder / "betas.csv.gz", index_col=0)[::5]
    assert named(betas, folder / "samples.csv", "~ age", folder / "positions.csv.gz") == ["GSM1235845"]
    # The other is a woman whose X lies halfway between the sexes.
    assert named(betas, folder / "samples.csv", "~ age", None) == ["GSM1236140", "GSM1235845"]
