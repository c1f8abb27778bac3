"""Real arrays against minfi's outputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytowas
from cytowas.io.annotation.positions import build_of, read_annotation
from cytowas.io.arrays.idat import read_idat
from cytowas.io.arrays.manifest import read_manifest
from cytowas.io.arrays.platforms import platform_described_by, platform_of
from cytowas.preprocessing.normalisation import normalisers

HM27, CUT_DOWN, MELON = "hm27-idat", "hm450-cutdown-idat", "hm450-melon"
FILES = {"illumina-swan": "illumina_then_swan", "quantile": "quantile_beta"}


@pytest.fixture(scope="module")
def data(validation_data):
    return validation_data / "arrays"


@pytest.fixture(scope="module")
def melon_idats(data, tmp_path_factory, write_idat):
    """GenomeStudio's export, put back into IDATs. It has no out-of-band readings."""
    folder = tmp_path_factory.mktemp("melon")
    probes, signals, controls = (
        pd.read_csv(data / MELON / f"{name}.csv.gz", index_col=0) for name in ("probes", "signals", "control_signals")
    )
    probes = probes.loc[signals.index]
    first = probes["type"] == "I"
    addresses = np.concatenate([probes["address_a"], probes["address_b"][first], controls.index])
    for sample in pd.read_csv(data / MELON / "samples.csv")["sample"]:
        m, u = signals[f"{sample}.M"], signals[f"{sample}.U"]
        for channel, second in (("Grn", m), ("Red", u)):
            own = probes["color"] == channel
            means = np.concatenate([(u * own).where(first, second), (m * own)[first], controls[f"{sample}.{channel}"]])
            write_idat(folder / f"{sample}_{channel}.idat", addresses, means)
    return folder


@pytest.fixture
def run(data, melon_idats):
    inputs = {
        HM27: (data / HM27, data / "manifests/hm27_probes.csv.gz", data / "manifests/hm27_controls.csv"),
        CUT_DOWN: (data / CUT_DOWN, data / CUT_DOWN / "probes.csv", data / "manifests/hm450_controls.csv"),
        MELON: (melon_idats, data / MELON / "manifest_illumina_layout.csv.gz", None),
    }

    def preprocess(name, normalise):
        idats, manifest, controls = inputs[name]
        return cytowas.preprocess(idats, manifest=manifest, controls=controls, normalise=normalise, filter=False)

    return preprocess


def expected(data, name, table):
    return pd.read_csv(data / name / "expected" / f"{table}.csv.gz", index_col=0)


@pytest.mark.parametrize(
    ("name", "normalise"),
    [
        *((HM27, method) for method in ("raw", "illumina", "noob", "quantile")),
        *((CUT_DOWN, method) for method in ("raw", "illumina", "noob", "swan", "illumina-swan")),
        *((MELON, method) for method in ("illumina", "swan", "illumina-swan", "quantile")),
    ],
)
def test_betas_equal_minfi(data, run, monkeypatch, name, normalise):
    if normalise.endswith("swan"):
        drawn = expected(data, name, "swan_subset").index
        monkeypatch.setattr(normalisers, "draw_subset", lambda layout, _: layout.probes.index.isin(drawn))
    ours, theirs = run(name, normalise).betas, expected(data, name, FILES.get(normalise, normalise))
    if normalise != "quantile":
        m, u = (theirs[ours.columns + suffix].set_axis(ours.columns, axis=1) for suffix in (".M", ".U"))
        theirs = m / (m + u)
        if (name, normalise) == (MELON, "illumina-swan"):
            # R leaves one signal at 1e-14 that is exactly 0, and so does not raise it to the background.
            rounded = (np.minimum(m, u) < 1e-13) & ((theirs - ours).abs().loc[theirs.index] > 1e-6)
            assert rounded.to_numpy().sum() <= 1
            theirs = theirs.mask(rounded, ours)
    assert len(ours) == len(theirs)
    assert_allclose(ours.loc[theirs.index, theirs.columns], theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", [HM27, CUT_DOWN, MELON])
def test_detection_and_quality_equal_minfi(data, run, name):
    result, p = run(name, "raw"), expected(data, name, "detection_p")
    assert_allclose(result.detection_p.loc[p.index, p.columns], p, rtol=1e-6, atol=1e-300)
    off_y = result.annotation.loc[p.index, "chr"] != "chrY"
    assert_allclose(result.qc["failed_share"], (p[off_y] > 1e-5).mean())
    if name != MELON:
        snps = expected(data, name, "snp_beta")
        assert_allclose(result.snp_betas.loc[snps.index], snps, atol=1e-8)
    if name != CUT_DOWN:
        qc = expected(data, name, "sex_qc")
        assert result.qc["predicted_sex"].tolist() == qc["predictedSex"].tolist()
        medians = result.qc[["x_median", "y_median", "m_median", "u_median"]]
        assert_allclose(medians, qc[["xMed", "yMed", "mMed", "uMed"]], atol=1e-8)


def test_tumour_and_normal_tissue_of_one_person_share_a_genotype(data):
    folder, controls = data / CUT_DOWN, data / "manifests/hm450_controls.csv"
    result = cytowas.preprocess(folder, folder / "SampleSheet.csv", manifest=folder / "probes.csv", controls=controls)
    assert (pd.factorize(result.qc["genotype"])[0] == pd.factorize(result.samples["person"])[0]).all()
    assert not result.qc[["sex_mismatch", "identity_mismatch"]].any(axis=None)


def test_a_whole_real_idat_is_read_and_recognised(data):
    addresses, means, _, well = read_idat(data / "hm450-full-green/5723646052_R02C02_Grn.idat.gz")
    assert (addresses[:3].tolist(), means[:3].tolist()) == ([10600313, 10600322, 10600328], [415, 9685, 1647])
    assert (well, platform_of(len(addresses)).name) == (("5723646052", "R02C02"), "450K")


def test_body_cpgs_are_counted_from_illuminas_sequences(data):
    ours = read_manifest(data / MELON / "manifest_illumina_layout.csv.gz").probes
    theirs = pd.read_csv(data / MELON / "probes.csv.gz", index_col=0)
    assert ours.loc[theirs.index, "n_cpg"].tolist() == theirs["n_cpg"].tolist()


def test_an_ordering_table_brings_its_own_controls(data):
    manifest = read_manifest(data / "manifests/msa_ordering.tsv.gz")
    assert platform_described_by(manifest).name == "MSA"
    assert (manifest.controls["type"] == "NEGATIVE").sum() == 2294


def test_another_arrays_manifest_is_refused_by_name(data):
    with pytest.raises(cytowas.InputError, match=r"msa_ordering.tsv.gz is a manifest of the MSA.*Grn.idat.*27K"):
        cytowas.preprocess(data / HM27, manifest=data / "manifests/msa_ordering.tsv.gz")


def test_the_build_of_a_plain_table_is_told_from_its_positions(data):
    assert build_of(read_annotation(data / "manifests/hm450_probes.csv.gz")) == "hg19"
