"""Regions and figures through ``ewas``, on simulated values."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import cytowas
from cytowas.api import ewas_plots
from cytowas.report import figures


@pytest.fixture(scope="module")
def inputs():
    """Sixty clusters of five CpGs. In women, cases differ at the third, which is an island in the gene G2."""
    rng, names = np.random.default_rng(0), [f"s{i}" for i in range(80)]
    sheet = pd.DataFrame(
        {"case": np.arange(80) % 2, "sex": np.repeat(["F", "M"], 40), "age": rng.normal(50, 9, 80)}, names
    )
    cpgs, cluster = pd.Index([f"cg{i:08d}" for i in range(300)], name="probe_id"), np.arange(300) // 5
    betas = pd.DataFrame(rng.normal(0.5, 0.02, (300, 80)), cpgs, names)
    betas.iloc[10:15] += 0.08 * (sheet["case"] * (sheet["sex"] == "F")).to_numpy()
    betas.iloc[10:15] += 0.003 * (sheet["age"].to_numpy() - 50)
    where = {"chr": 1 + cluster // 30, "pos": 10_000 * (1 + cluster) + 50 * (np.arange(300) % 5)}
    annotation = pd.DataFrame({**where, "gene": [f"G{i}" for i in cluster], "island": "Island"}, cpgs)
    return {"betas": betas, "samples": sheet, "annotation": annotation, "correct": "none"}


@pytest.fixture(scope="module")
def result(inputs):
    return cytowas.ewas(**inputs, model="~ case * sex + age", regions=True)


def axes():
    return Figure().subplots()


def test_the_command_writes_regions_bed_neighbours_and_figures(inputs, command, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "_DPI", 100)
    monkeypatch.setattr(ewas_plots, "_IN_THE_REPORT", 1)
    for name in ("betas", "samples", "annotation"):
        inputs[name].to_csv(tmp_path / f"{name}.csv")
    monkeypatch.chdir(tmp_path)
    files = "betas.csv", "--samples", "samples.csv", "--annotation", "annotation.csv", "-o", "out", "--no-report"
    options = "--model", "~ case * sex + age", "--correct", "none", "--regions", "--figures", "--export", "neighbours"
    status, output, messages = command("ewas", *files, *options)
    assert status == 0, messages
    assert "Regions at FDR 0.05: 1" in output + messages
    regions = pd.read_csv("out/regions.csv")
    assert list(regions.columns[:9]) == ["chr", "start", "end", "n_cpgs", "effect", "p", "p_familywise", "fdr", "gene"]
    assert regions.loc[0, ["chr", "start", "end", "n_cpgs", "gene"]].tolist() == ["chr1", 30_000, 30_200, 5, "G2"]
    assert regions.loc[0, "effect"] == pytest.approx(0.08, abs=0.01)
    assert (tmp_path / "out/regions.bed").read_text().startswith("chr1\t29999\t30200\t")
    assert len(pd.read_csv("out/neighbours.csv.gz")) == 300
    assert json.loads((tmp_path / "out/run.json").read_text())["summary"]["regions"] == 1
    for name, millimetres in (("manhattan", 183), ("qq", 89), ("volcano", 89), ("region_chr1_30000_30200", 183)):
        page = re.search(rb"/MediaBox \[ ?0 0 ([\d.]+)", (tmp_path / f"out/figures/{name}.pdf").read_bytes())
        assert float(page[1]) / 72 * 25.4 == pytest.approx(millimetres)
        assert imread(f"out/figures/{name}.png").shape[1] == int(millimetres / 25.4 * 100)
    assert len(list(tmp_path.glob("out/figures/cpg_cg*.pdf"))) == 1


def test_dmrff_is_chosen_by_name(inputs):
    result = cytowas.ewas(**inputs, model="~ case * sex + age", region_method="dmrff")
    assert result.regions.loc[0, "gene"] == "G2"
    assert "method of dmrff" in result.methods


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": True, "annotation": None}, "positions, which are not known"),
        ({"export": "neighbours", "annotation": None}, "positions, which are not known"),
        ({"region_method": "dmrff", "test": "case, age"}, "can take only one|2 coefficients"),
        ({"regions": True, "correct": "ewasher"}, "tests of its own"),
        ({"region_method": "bumphunter"}, "scan"),
        ({"regions": "dmrff"}, "region_method"),
    ],
)
def test_regions_that_cannot_be_found_are_refused(inputs, options, message):
    with pytest.raises(cytowas.InputError, match=message):
        cytowas.ewas(**inputs | options, model="~ case + age")


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("~ case + sex", {}, "case"),
        ("~ case * sex", {}, "case where sex is F"),
        ("~ case * sex", {"baseline": {"sex": "M"}}, "case where sex is M"),
        ("~ case * sex * age", {}, "case where sex is F and age is 0"),
        ("~ case * center(age)", {}, "case where age is at its mean"),
        ("~ case * sex", {"test": "case:sex"}, "case:sex[M]"),
        ("~ case * sex", {"test": "case + case:sex[M]"}, "case + case:sex[M]"),
        ("~ case + age * sex", {}, "case"),
    ],
)
def test_titles_and_methods_say_what_was_tested(inputs, model, options, words):
    result = cytowas.ewas(**inputs, model=model, **options)
    assert " ".join(result.plot_qq(axes()).get_title().split()) == f"Epigenome-wide association with {words}"
    assert f"testing {words}." in result.methods


def test_a_cpg_is_drawn_as_measured_or_adjusted(inputs, result):
    def drawn(**options):
        lines = result.plot_cpg("cg00000011", axes(), **options).lines
        return np.concatenate([line.get_ydata() for line in lines])

    np.testing.assert_allclose(drawn(), inputs["betas"].loc["cg00000011"])
    adjusted, sheet = drawn(adjusted=True), inputs["samples"]
    assert np.polyfit(sheet["case"], adjusted, 1)[0] == pytest.approx(result.results.loc["cg00000011", "effect"])
    assert adjusted[sheet["case"] == 0].std() < 0.025 < drawn()[sheet["case"] == 0].std()


@pytest.mark.parametrize("region", [0, "g2", "cg00000012", "1:30,000-30,200"])
def test_a_region_is_drawn_with_its_effects_genes_and_islands(result, region):
    effects, values, features = result.plot_region(region, axes()).child_axes
    shown = np.concatenate([line.get_ydata() for line in effects.lines[1:]])
    np.testing.assert_allclose(np.sort(shown), np.sort(result.results["effect"].iloc[10:15]))
    assert len(values.lines) == 4
    assert [label.get_text() for label in features.get_yticklabels()] == ["G2", "Island, shore"]


def test_what_cannot_be_drawn_is_named(result):
    with pytest.raises(cytowas.InputError, match="no CpG 'cg1'"):
        result.plot_cpg("cg1", axes())
    for region, message in ((999, "no region 999"), ("TP53", "no CpG or gene"), ("chr9:1-2", "0 tested CpGs")):
        with pytest.raises(cytowas.InputError, match=message):
            result.plot_region(region, axes())


def test_regions_and_plots_follow_filters_and_methylation_as_the_predictor(inputs):
    women = {"subset": "sex == 'F'", "exclude": list(inputs["betas"].index[:7]), "regions": True}
    weaker = inputs["betas"] + np.random.default_rng(1).normal(0, 0.04, inputs["betas"].shape)
    result = cytowas.ewas(**inputs | {"betas": weaker}, model="case ~ methylation + age", **women)
    assert result.regions.loc[0, "gene"] == "G2"
    assert result.regions.loc[0, "fdr"] < 0.05
    np.testing.assert_allclose(result.plot_cpg("cg00000011", axes()).lines[0].get_ydata(), weaker.iloc[11, :40])
    assert result.plot_volcano(axes()).get_xlabel().startswith("Log odds ratio of case")


def test_the_report_has_positions_values_and_regions(result):
    page = result.to_html()
    assert "Epigenome-wide association with case where sex is F" in page
    assert all(text in page for text in ("chr1:30050<", "chr1:30000-30200", "Measured values at the CpGs"))


def test_a_plan_finds_regions_and_meta_pools_its_exports(inputs, tmp_path):
    model = {"model": "~ exposure + age", "correct": "none", "regions": True, "export": "neighbours"}
    data = {name: inputs[name] for name in ("betas", "samples", "annotation")}
    done = cytowas.plan(
        {**data, "exposures": ["case"], "strata": ["sex"], "models": {"m": model}}, tmp_path, report=False
    )
    folders = {stratum: tmp_path / folder for stratum, folder in done.summary[["stratum", "folder"]].to_numpy()}
    assert (folders["sex=F"] / "regions.bed").read_text().startswith("chr1\t29999\t30200\t")
    assert (folders["sex=M"] / "regions.bed").read_text() == ""
    assert cytowas.meta([folders["sex=F"], folders["sex=M"]], regions=True).regions.loc[0, "gene"] == "G2"


def test_sequencing_with_uneven_coverage(tmp_path):
    rng, positions, case = np.random.default_rng(2), 1000 + np.cumsum(np.tile([20, 35, 60], 400)), np.arange(16) % 2
    for sample, exposed in enumerate(case):
        depth, level = rng.poisson(14 + 8 * exposed, len(positions)), np.full(len(positions), 0.3)
        level[1010:1050] += 0.3 * exposed
        methylated = rng.binomial(depth, level)
        columns = [
            "chr1",
            positions,
            positions,
            100 * methylated / np.maximum(depth, 1),
            methylated,
            depth - methylated,
        ]
        pd.DataFrame(dict(enumerate(columns))).to_csv(tmp_path / f"s{sample}.cov", sep="\t", header=False, index=False)
    sheet = pd.DataFrame({"case": case}, [f"s{sample}" for sample in range(16)])
    regions = cytowas.ewas(tmp_path, sheet, "~ case", correct="none", regions=True).regions
    called = regions[regions["fdr"] < 0.05]
    np.testing.assert_allclose(called[["start", "end"]].to_numpy(float), [positions[[1010, 1049]]], atol=120)
