"""Simulated arrays: the truth comes back, and what is wrong with a sample is found."""

import json
import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import cytowas
from cytowas import InputError
from cytowas.io.arrays.idat import read_idat
from cytowas.io.matrices.betas import read_betas
from cytowas.preprocessing.layout import Layout
from cytowas.preprocessing.tallies import Tally


def error(arrays, betas):
    return (betas - arrays.betas.loc[betas.index]).abs().mean(axis=None)


@pytest.mark.parametrize("normalise", ["noob", "illumina", "illumina-swan"])
def test_corrections_remove_simulated_background_and_dye_bias(arrays, normalise):
    raw, corrected = (error(arrays, arrays.preprocess(normalise=name).betas) for name in ("raw", normalise))
    assert corrected < (0.035 if normalise.endswith("swan") else 0.012)
    assert corrected < raw / 2


@pytest.mark.parametrize("normalise", ["swan", "quantile"])
def test_aligning_the_probe_types_removes_their_difference(simulate_arrays, tmp_path, normalise):
    # Both methods assume that the types' true values have one distribution, which takes many probes.
    arrays = simulate_arrays(tmp_path, n_cpgs=6000)
    first = arrays.probes.set_index("IlmnID")["Infinium_Design_Type"] == "I"
    gaps = []
    for name in ("raw", normalise):
        betas = arrays.preprocess(normalise=name).betas
        gaps.append(abs(np.diff((betas - arrays.betas).mean(axis=1).groupby(first).mean())[0]))
    assert gaps[1] < gaps[0] / 2


@pytest.mark.parametrize("normalise", ["noob", "swan", "quantile", "funnorm"])
def test_threads_do_not_change_the_result(arrays, normalise):
    one, three = (arrays.preprocess(normalise=normalise, threads=n).betas for n in (1, 3))
    assert_frame_equal(one, three, check_exact=True)


def test_tallies_equal_direct_statistics():
    for size in (1, 2, 7, 500):
        values = np.random.default_rng(size).poisson(30, size)
        tally = Tally.from_counts(np.bincount(values))
        assert tally.median() == np.median(values)
        assert tally.mad() == pytest.approx(1.4826 * stats.median_abs_deviation(values))
    location, scale = tally.huber()
    assert values.clip(location - 1.5 * scale, location + 1.5 * scale).mean() == pytest.approx(location, abs=1e-4)


def test_saturated_signals_do_not_overflow(arrays):
    arrays.scan(0, gain=7.4)
    result = arrays.preprocess(normalise="raw")
    assert result.qc["failed_share"].iloc[0] == 0
    assert result.detection_p.iloc[:, 0].max() < 1e-100


def test_detection_p_of_pure_background_is_not_small(arrays):
    arrays.scan(0, gain=0)
    p = arrays.preprocess(normalise="raw", filter=False).detection_p.iloc[:, 0]
    assert 0.4 < p.mean() < 0.6
    assert p.min() > 1e-5


def test_filters_drop_and_count_what_they_should(arrays):
    arrays.scan(0, dark=["cg00000001", "cg00000002"])
    arrays.scan(1, dark=["cg00000002"])
    arrays.scan(2, dark=arrays.betas.index[:200])
    result = arrays.preprocess(mask=["cg00000009"])
    reasons = result.dropped_probes
    assert result.qc["failed"].tolist() == [False, False, True, False, False, False]
    assert list(result.betas.columns) == list(result.samples.index) == list(arrays.sheet.index.delete(2))
    assert reasons[["cg00000002", "cg00000009", "cg00000300"]].tolist() == ["detection", "mask", "snp"]
    assert result.counts["probes_dropped_for_detection"] == 1 + 30  # Y fails in the women.
    assert result.betas.isna().sum(axis=None) == result.counts["values_not_detected_set_missing"] == 1
    assert np.isnan(result.betas.loc["cg00000001"].iloc[0])
    assert "cg00000300" in arrays.preprocess(keep_snps=True).betas.index

    everything = arrays.preprocess(filter=False).betas
    assert everything.shape == (600, 6)
    assert everything.notna().all(axis=None)


@pytest.mark.parametrize("normalise", ["noob", "illumina-swan", "quantile", "funnorm"])
def test_an_empty_well_costs_only_itself(arrays, write_idat, normalise):
    addresses = read_idat(arrays.path(0, "Grn")).addresses
    for channel in ("Grn", "Red"):
        write_idat(arrays.path(0, channel), addresses, np.zeros(len(addresses)))
    result, without = (arrays.preprocess(sheet, normalise=normalise) for sheet in (None, arrays.sheet.iloc[1:]))
    assert_frame_equal(result.betas, without.betas)
    assert "flagged sample" in result.to_html()


def test_a_study_of_failures_is_refused_with_the_remedy(arrays):
    arrays.scan(0, gain=0)
    with pytest.raises(InputError, match=r"Every sample fails.*filter=False"):
        arrays.preprocess(arrays.sheet.head(1))


def test_a_swap_shows_in_sex_and_genotype(arrays):
    arrays.betas.iloc[:, 2], arrays.betas.iloc[:, 3] = arrays.betas.iloc[:, 0], arrays.betas.iloc[:, 1]
    arrays.scan(2), arrays.scan(3)
    sheet = arrays.sheet.assign(person=list("ababcd"))
    assert not arrays.preprocess(sheet).qc[["sex_mismatch", "identity_mismatch"]].any(axis=None)

    qc = arrays.preprocess(sheet.set_axis(sheet.index[[0, 1, 3, 2, 4, 5]])).qc.sort_index()
    assert qc["sex_mismatch"].tolist() == [False, False, True, True, False, False]
    assert qc["identity_mismatch"].tolist() == [True, True, True, True, False, False]
    assert any("same genotype" in note for note in arrays.preprocess().notes)


def test_chips_with_different_addresses_are_joined_by_address(arrays):
    before = arrays.preprocess(normalise="raw").betas
    arrays.scan(3, without=arrays.probes["AddressA_ID"][:3])
    result = arrays.preprocess(normalise="raw")
    assert_frame_equal(result.betas, before.iloc[3:])
    assert result.counts["probes_absent_from_idats"] == 3


def test_an_interrupted_command_resumes_and_then_tidies_up(arrays, command, monkeypatch, tmp_path):
    arguments = "preprocess", arrays.idats, "--manifest", arrays.manifest, "--no-report", "--threads", 1, "-o"
    read, seen = Layout.read, []

    def read_until_the_fifth(layout, pair):
        seen.append(pair)
        if len(seen) == 5:
            raise KeyboardInterrupt
        return read(layout, pair)

    monkeypatch.setattr(Layout, "read", read_until_the_fifth)
    status, _, messages = command(*arguments, tmp_path / "out")
    assert status != 0
    assert "Finished samples are kept" in messages
    assert not (tmp_path / "out").exists()

    assert command(*arguments, tmp_path / "out")[0] == 0
    assert len(seen) == 7
    assert json.loads((tmp_path / "out/run.json").read_text())["counts"]["samples_resumed"] == 4
    assert_frame_equal(read_betas(tmp_path / "out/betas.zarr").to_frame(), arrays.preprocess().betas)
    assert command(*arguments, tmp_path / "out")[0] == 0
    assert not list(tmp_path.rglob(".*cytowas*"))


def test_staged_samples_are_not_reused_after_a_change(arrays, tmp_path):
    def resumed(**options):
        return arrays.preprocess(staging=tmp_path / "staging", **options).counts["samples_resumed"]

    assert (resumed(), resumed()) == (0, 6)
    next((tmp_path / "staging").glob("*.betas")).write_bytes(b"cut")
    assert resumed() == 5
    arrays.scan(0, without=[], gain=0.9)
    assert resumed() == 5
    assert [resumed(normalise="swan", seed=seed) for seed in (0, 1)] == [0, 0]
    assert (resumed(detection_p=0.01), resumed(filter=False)) == (0, 0)


def test_memory_does_not_follow_the_number_of_samples(simulate_arrays, tmp_path):
    arrays = simulate_arrays(tmp_path, n_cpgs=8000, n_samples=36)
    peaks = []
    for n in (4, 4, 36):
        tracemalloc.start()
        arrays.preprocess(arrays.sheet.head(n))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 8000 * 32  # A byte for each added value.


def test_from_idats_to_an_annotated_ewas(simulate_arrays, command, tmp_path):
    study = cytowas.simulate_blood(48, n_cpgs=1500, affected=0.02, effect=0.1, seed=3)
    arrays = simulate_arrays(tmp_path, study.betas.rename(index=lambda name: name.replace("sim", "cg9")))
    chips = arrays.sheet.index.str.split("_", expand=True).to_frame(False, ["Sentrix_ID", "Sentrix_Position"])
    sheet = chips.assign(Sample_Name=study.samples.index, case=study.samples["case"].array)
    (tmp_path / "sheet.csv").write_text("[Header],,,\nDate,2020-01-01,,\n[Data],,,\n" + sheet.to_csv(index=False))

    options = "--samples", tmp_path / "sheet.csv", "--manifest", arrays.manifest, "-o", tmp_path / "arrays"
    assert command("preprocess", arrays.idats, *options)[0] == 0
    options = "--model", "~ case", "-o", tmp_path / "ewas"
    status, _, messages = command("ewas", tmp_path / "arrays/betas.zarr", *options)
    assert status == 0, messages

    results = pd.read_csv(tmp_path / "ewas/results.csv", index_col="cpg")
    probes = arrays.probes.set_index("IlmnID").loc[results.index]
    assert (results["chr"] == "chr" + probes["CHR"]).all()
    assert (results["pos"] == probes["MAPINFO"]).all()
    assert (results["gene"].fillna("") == probes["UCSC_RefGene_Name"].str.replace(";.*", "", regex=True)).all()
    true = study.effects.set_axis(arrays.betas.index[:1500])[results.index] != 0
    assert (results["fdr"][true] < 0.05).mean() > 0.8
    assert (results["fdr"][~true] < 0.05).sum() <= 4
    assert_allclose(pd.read_csv(tmp_path / "ewas/fractions.csv", index_col=0), study.fractions, atol=0.05)
    report = (tmp_path / "ewas/report.html").read_text()
    assert "hg19" in report
    assert "along the genome" in report


@pytest.mark.parametrize("normalise", ["noob", "quantile"])
def test_a_relative_path_gives_the_same_result(arrays, normalise, monkeypatch):
    monkeypatch.chdir(arrays.folder)
    result = cytowas.preprocess("idats", manifest="manifest.csv", normalise=normalise)
    monkeypatch.chdir(arrays.idats)
    absolute = arrays.preprocess(normalise=normalise)
    assert_frame_equal(result.betas, absolute.betas)
    assert_frame_equal(result.detection_p, absolute.detection_p)


@pytest.mark.parametrize("options", [{"mask": ["cg00000009"]}, {"probe_failures": 0.0}])
def test_rules_for_dropping_probes_contradict_no_filter(arrays, options):
    with pytest.raises(InputError, match="filter=False drops no probe"):
        arrays.preprocess(filter=False, **options)


def test_a_folder_that_cannot_be_searched_is_named(arrays, monkeypatch):
    locked, scan = arrays.idats / "plate2", os.scandir
    locked.mkdir()

    def scan_unless_locked(path):
        if path == str(locked):
            raise PermissionError(13, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", scan_unless_locked)
    assert f"Could not search {locked}" in arrays.preprocess().notes[0]


def test_a_file_in_the_way_is_refused_before_any_work(arrays, command, tmp_path):
    def run(*options):
        return command("preprocess", arrays.idats, "--manifest", arrays.manifest, *options)

    arrays.sheet.to_csv(tmp_path / "samples.csv")
    assert run("--no-report", "-o", tmp_path / "out")[0] == 0
    for folder in (tmp_path, tmp_path / "out"):
        assert "already has samples.csv" in run("--samples", folder / "samples.csv", "-o", folder)[2]
    assert not list(tmp_path.rglob(".*cytowas*"))
