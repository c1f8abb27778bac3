"""Simulated faults are found, and sound samples are left alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytowas
from cytowas.io.arrays.idat import read_idat
from cytowas.preprocessing.quality.contamination import Alleles, contamination
from cytowas.preprocessing.quality.control_components import SUMMARIES
from cytowas.preprocessing.quality.outliers import find_outliers
from cytowas.preprocessing.quality.sex import call_sex


def test_faults_are_sorted_into_unusable_and_check_and_lead_the_report(arrays):
    arrays.betas.iloc[:, 3] = 0.85 * arrays.betas.iloc[:, 3] + 0.15 * arrays.betas.iloc[:, 5]
    arrays.scan(0, unconverted=0.5), arrays.scan(1, beads=2), arrays.scan(2, unconverted=0.15), arrays.scan(3)
    result = arrays.preprocess(arrays.sheet.assign(Sample_Name=["<b>", *"bcdef"]))
    qc = result.qc
    assert qc["status"].tolist() == ["unusable", "unusable", "check", "check", "pass", "pass"]
    assert list(result.betas.columns) == list("cdef")
    assert_allclose(qc["unconverted"], [0.5, 0, 0.15, 0, 0, 0], atol=0.02)
    assert_allclose(qc["contamination"], [0, 0, 0, 0.15, 0, 0], atol=0.04)
    page = result.to_html()
    table = page[: page.index("</table>")]
    assert "<img" not in table
    assert "Dropped 1 sample" not in page
    assert all(words in table for words in ("&lt;b&gt;", "conversion failed", "fewer than 3 beads", "contaminated"))


def test_values_with_few_beads_become_missing(arrays):
    probes = arrays.probes.set_index("IlmnID")
    first_type = probes.index[probes["Infinium_Design_Type"] == "I"]
    arrays.scan(0, beads={probes.loc[first_type[0], "AddressB_ID"]: 2, probes.loc[first_type[1], "AddressA_ID"]: 0})
    arrays.scan(1, beads={probes.loc[first_type[1], "AddressA_ID"]: 1, probes.loc[first_type[2], "AddressA_ID"]: 3})
    for normalise in ("noob", "funnorm"):
        result = arrays.preprocess(normalise=normalise)
        assert result.dropped_probes[first_type[1]] == "beads"
        assert list(result.betas.index[result.betas.isna().any(axis=1)]) == [first_type[0]]
        assert result.counts["values_with_few_beads_set_missing"] == 1
    assert arrays.preprocess(filter=False).betas.notna().all(axis=None)


def test_dark_conversion_controls_are_not_taken_for_a_pass(arrays, write_idat):
    addresses, means, *_ = read_idat(arrays.path(0, "Red"))
    dark = np.isin(addresses, arrays.controls["address"][arrays.controls["type"].str.startswith("BISULFITE")])
    write_idat(arrays.path(0, "Red"), addresses, np.where(dark, 640, means))
    assert arrays.preprocess().qc["reason"].str.contains("conversion is unconfirmed").tolist() == [True] + [False] * 5


def test_files_that_do_not_count_beads_are_not_failed_for_it(arrays):
    arrays.scan(0, beads=0)
    qc = arrays.preprocess().qc
    assert np.isnan(qc["low_bead_share"].iloc[0])
    assert (qc["status"] == "pass").all()


def test_a_dim_study_is_one_warning_and_a_dim_sample_one_flag(arrays):
    for sample in range(6):
        arrays.scan(sample, gain=0.1)
    result = arrays.preprocess()
    assert (result.qc["status"] == "pass").all()
    assert result.qc["predicted_sex"].tolist() == arrays.sheet["sex"].tolist()
    assert "study as a whole is dim" in result.notes[0]
    for sample in range(1, 6):
        arrays.scan(sample)
    assert arrays.preprocess().qc["dim"].tolist() == [True] + [False] * 5


def test_a_given_share_of_failures_replaces_the_default_rule(arrays):
    arrays.scan(0, dark=arrays.betas.index[:80])
    assert [arrays.preprocess(sample_failures=s).qc["status"].iloc[0] for s in (None, 0.1)] == ["check", "unusable"]


def test_poobah_masks_dark_probes(arrays):
    arrays.scan(0, dark=arrays.betas.index[:20])
    result = arrays.preprocess(detection="poobah")
    assert result.betas.iloc[:20, 0].isna().sum() >= 15
    assert result.betas.iloc[20:500].notna().all(axis=None)
    assert (result.detection_p.iloc[:20, 0] > 0.05).equals(result.betas.iloc[:20, 0].isna())


@pytest.mark.parametrize(("share", "imbalance", "flagged"), [(0, 0.04, 0), (0, 0.15, 0), (0.15, 0.04, 1)])
def test_contamination_is_told_from_noise_leaks_and_allelic_imbalance(share, imbalance, flagged):
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        own, other = rng.binomial(2, rng.uniform(0.3, 0.7, 65), (2, 65)) / 2
        truth, noise = (1 - share) * own + share * other, rng.uniform(0.005, 0.08, 65)
        truth += np.where(own == 0.5, rng.normal(0, imbalance, 65), (1 - 2 * own) * rng.gamma(1.5, 0.015, 65))
        found.append(contamination(Alleles(truth + rng.normal(0, noise), noise)))
    shares, p = np.transpose(found)
    assert np.median(shares) == pytest.approx(share, abs=0.03)
    assert np.mean((shares >= 0.05) & (p < 0.01)) == pytest.approx(flagged, abs=0.1)


@pytest.mark.parametrize(
    ("signals", "sexes", "uncertain"),
    [
        ([0.02], "F", []),
        ([0.0, 0.01, 0.03, 0.05], "FFFF", []),
        ([0.8, 1.0, 1.7, 2.7], "MMMM", []),
        ([0.2, 0.22, 0.24, 0.3, 0.9, 1.0, 1.1], "FFFFMMM", []),
        ([0.0, 0.01, 0.02, 0.4, 0.9, 1.0, 1.1], "FFFFMMM", [3]),
        ([0.3], "M", [0]),
    ],
)
def test_sex_is_cut_in_the_gap_and_uncertain_within_it(signals, sexes, uncertain):
    called = call_sex(pd.Series(signals))
    assert "".join(called["predicted_sex"]) == sexes
    assert list(called.index[called["sex_uncertain"]]) == uncertain


def test_meffils_checks_find_only_the_planted_outliers():
    rng = np.random.default_rng(0)
    level, summaries = rng.uniform(10, 13, 60), rng.normal(100, 5, (60, len(SUMMARIES)))
    qc = pd.DataFrame({"u_median": level, "m_median": level + rng.uniform(-0.1, 0.1, 60), "predicted_sex": "M"})
    qc["x_median"], qc["y_median"] = level, level + rng.uniform(-0.05, 0.05, 60)
    qc.loc[3, "m_median"] -= 0.5
    qc.loc[4, "y_median"], summaries[5, -1], summaries[:, 0] = level[4] - 0.5, 200, np.nan
    found = find_outliers(qc, summaries)
    assert found[found != ""].str.split().str[0].to_dict() == {3: "methylated", 4: "Y", 5: "out-of-band"}


def test_control_components_and_wells_reach_a_model_beside_another_sheet(arrays, tmp_path):
    for sample in range(6):
        arrays.scan(sample, gain=1 + sample / 5)
        for channel in ("Grn", "Red"):
            arrays.path(sample, channel).rename(arrays.idats / f"GSM{sample}_{channel}.idat")
    result = arrays.preprocess()
    assert (result.samples["chip"] + "_" + result.samples["position"]).tolist() == list(arrays.sheet.index)
    assert np.corrcoef(result.samples["control_pc1"], range(6))[0, 1] > 0.9
    store = result.save(tmp_path / "out", report=False) / "betas.zarr"
    sheet = pd.DataFrame({"id": result.samples.index, "case": [0, 1] * 3})
    with_component, without = (
        cytowas.ewas(store, sheet, model, correct="none").results["se"] for model in ("~ case + control_pc1", "~ case")
    )
    assert not np.allclose(with_component.sort_index(), without.sort_index())
