"""Eight whole, real, dim arrays against ewastools, wateRmelon, sesame, meffil and minfi; and damaged copies of one."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytowas.io.arrays.idat import read_idat
from cytowas.io.arrays.idat_sheet import find_samples
from cytowas.preprocessing.filters import Filters
from cytowas.preprocessing.kinds import sort_into_kinds
from cytowas.preprocessing.normalisation.normalisers import funnorm_across, within_array
from cytowas.preprocessing.pipeline import Normalisation, run_pipeline
from cytowas.preprocessing.quality.contamination import allele_fractions, contamination
from cytowas.preprocessing.quality.control_components import control_summaries, scaled_summaries
from cytowas.preprocessing.quality.controls import THRESHOLDS, ControlIndex
from cytowas.preprocessing.quality.detection import detection_p
from cytowas.preprocessing.quality.snp_outliers import SCORES, outlier_scores
from cytowas.preprocessing.staging import Staging

FAILED, GOOD, OTHER = "GSM1865172", "GSM1865175", "GSM1865168"


class Saliva:
    """The manifest takes longer to read than the arrays, so every test shares it."""

    def __init__(self, data):
        self.folder = data / "hm450-saliva"
        self.sheet, pairs = find_samples([self.folder], None)
        (self.kind,) = sort_into_kinds(
            pairs, [data / "manifests/hm450_probes.csv.gz"], [data / "manifests/hm450_controls.csv"]
        )
        self.layout, self.pairs = self.kind.layout, dict(zip(self.sheet.index, pairs, strict=True))
        self.signals = {name: self.layout.read(pair) for name, pair in self.pairs.items()}
        self.index = ControlIndex(self.layout.controls)
        self.study = self.run(self.sheet, pairs)

    def run(self, sheet, pairs):
        kinds, filters = [self.kind._replace(samples=np.arange(len(pairs)))], (True, "negative", None, 0.25, None)
        return run_pipeline(
            sheet, pairs, kinds, Normalisation("noob", None, 0), Filters(*filters, False, None), Staging(None)
        )

    def expected(self, name):
        return pd.read_csv(self.folder / f"expected/{name}.csv.gz", index_col=0)

    def rows(self, table):
        return self.layout.probes.index.get_indexer(table.index)

    def mixed(self, main, other, share):
        main, other = self.signals[main], self.signals[other]
        fields = {
            name: (1 - share) * getattr(main, name) + share * getattr(other, name) for name in ("snps", "controls")
        }
        return replace(main, **fields)


@pytest.fixture(scope="module")
def saliva(validation_data):
    return Saliva(validation_data / "arrays")


def test_control_metrics_and_snp_scores_equal_ewastools(saliva):
    qc, metrics, scores = saliva.study.qc, saliva.expected("control_metrics"), saliva.expected("snp_outlier_score")
    assert_allclose(qc[list(THRESHOLDS)].T, metrics[qc.index], rtol=1e-6)
    assert list(THRESHOLDS.values()) == metrics["threshold"].tolist()
    assert_allclose(qc[list(SCORES)], scores.loc[qc.index], atol=1e-5)
    mixed = outlier_scores(saliva.mixed(GOOD, OTHER, 0.2), saliva.index)
    assert_allclose(list(mixed.values())[:2], scores.loc["mix_80_20"].iloc[:2], atol=1e-5)


def test_bead_counts_equal_watermelon_and_detection_meffil(saliva):
    qc, beads = saliva.study.qc, saliva.expected("low_beads")
    assert_allclose(qc["low_bead_share"] * beads["n_probes"], beads["n_under_3_beads"], rtol=1e-12)
    assert_allclose(qc["undetected_share"], saliva.expected("meffil_samples")["share_undetected"], rtol=0.01)


def test_poobah_equals_sesame(saliva):
    theirs, counts = saliva.expected("poobah_p"), saliva.expected("poobah_summary")["n_over_0.05"]
    for name, signals in saliva.signals.items():
        p = detection_p(signals, "poobah")
        assert_allclose(p[saliva.rows(theirs)], theirs[name], rtol=0, atol=1e-6)
        assert (p > 0.05).sum() == counts[name]


def test_funnorm_equals_minfi_given_its_sexes(saliva):
    theirs, sexes = saliva.expected("funnorm_beta"), saliva.expected("funnorm_sex")["sex"]
    samples = [saliva.signals[name] for name in theirs]
    summaries = np.array([control_summaries(signals, saliva.index) for signals in samples])
    assert_allclose(summaries, saliva.expected("funnorm_controls_raw"), rtol=1e-5)
    assert_allclose(scaled_summaries(summaries), saliva.expected("funnorm_controls_scaled"), atol=1e-5)
    components = saliva.study.matrix.sheet.filter(like="control_pc")
    assert_allclose(components.abs(), saliva.expected("funnorm_pcs").abs(), atol=1e-5)

    noobs, carried = zip(*map(within_array("funnorm", saliva.layout, [], 0).apply, samples), strict=True)
    rows, step = saliva.rows(theirs), funnorm_across(saliva.layout, carried.__getitem__, summaries, sexes.tolist(), 2)
    assert_allclose(np.array(noobs)[:, rows].T, saliva.expected("noob_beta"), rtol=0, atol=1e-6)
    ours = [step.apply(sample, signals, carried[sample])[rows] for sample, signals in enumerate(samples)]
    assert_allclose(np.transpose(ours), theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", [GOOD, "GSM1865217"])
def test_bmiq_is_within_watermelons_spread_over_seeds(saliva, name):
    theirs = saliva.expected("bmiq_beta").filter(like=name)
    ours = within_array("noob-bmiq", saliva.layout, [], 0).apply(saliva.signals[name])[0][saliva.rows(theirs)]
    differences = theirs.sub(ours, axis=0).abs()[saliva.layout.is_kind[2, saliva.rows(theirs)]]
    assert differences.mean().max() < 0.004
    assert differences.max(axis=None) < 0.01


def test_only_the_failed_array_is_unusable_and_every_sex_is_right(saliva):
    qc, sheet = saliva.study.qc, pd.read_csv(saliva.folder / "SampleSheet.csv", index_col=0, dtype=str)
    assert list(qc.index[qc["status"] == "unusable"]) == [FAILED]
    assert list(qc.index[qc["status"] == "check"]) == ["GSM1865166", "GSM1865217"]
    assert not qc[["contaminated", "bisulfite_failed", "sex_uncertain"]].any(axis=None)
    assert qc["predicted_sex"].fillna("unknown").tolist() == sheet["inferred_sex"].tolist()
    assert qc["genotype"].dropna().is_unique
    wells = sheet.drop(FAILED)[["Sentrix_ID", "Sentrix_Position"]]
    assert (saliva.study.matrix.sheet[["chip", "position"]].to_numpy() == wells.to_numpy()).all()


def test_a_fifth_of_another_persons_signal_is_found_among_the_brighter_arrays(saliva):
    for main, other in permutations(["GSM1865148", OTHER, GOOD], 2):
        share, p = contamination(allele_fractions(saliva.mixed(main, other, 0.2)))
        assert 0.1 < share < 0.3
        assert p < 0.001


def test_each_damaged_copy_is_flagged_for_its_own_fault(saliva, tmp_path, write_idat):
    good, other = ([read_idat(path) for path in saliva.pairs[name][:2]] for name in (GOOD, OTHER))
    addresses, (green, red) = good[0].addresses, (idat.means for idat in good)
    controls, positions = saliva.layout.controls, pd.Index(addresses)

    def at(pattern):
        return positions.get_indexer(controls["address"].to_numpy(int)[saliva.index[pattern]])

    unconverted = np.array([green, red])
    converted, left, second_type = at(r"I[ -]C\d"), at(r"I[ -]U\d"), at(r"II-\d")
    unconverted[:, converted], unconverted[:, left] = unconverted[:, left], unconverted[:, converted]
    unconverted[:, second_type] = unconverted[::-1, second_type]
    copies = {
        "unconverted": (unconverted, 10),
        "beads": ((green, red), 1),
        "mixed": ([0.8 * a.means + 0.2 * b.means for a, b in zip(good, other, strict=True)], 10),
    }
    for name, (means, beads) in copies.items():
        for channel, values in zip(("Grn", "Red"), means, strict=True):
            write_idat(tmp_path / f"{name}_{channel}.idat", addresses, values, beads=beads)
    qc = saliva.run(*find_samples([tmp_path], None)).qc
    assert qc["status"].to_dict() == {"beads": "unusable", "mixed": "check", "unconverted": "unusable"}
    assert list(qc.index[qc["bisulfite_failed"]]) == ["unconverted"]
    assert list(qc.index[qc["contaminated"]]) == ["mixed"]
    for name, words in (("beads", "fewer than 3 beads"), ("mixed", "contaminated"), ("unconverted", "Bisulfite")):
        assert list(qc.index[qc["reason"].str.contains(words)]) == [name]
