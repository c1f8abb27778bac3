import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError
from cytowas.deconvolution import published

MODEL = "~ case + age"


@pytest.fixture
def compare(study):
    return partial(cytowas.compare, study.betas, study.samples, MODEL, rounds=0)


@pytest.fixture
def nothing_to_download(tmp_path, monkeypatch):
    """An empty cache, and a catalogue that points at a local server with no files."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    catalogue = published.published().assign(url=f"http://127.0.0.1:{server.server_port}/panel.txt")
    monkeypatch.setattr(published, "published", lambda: catalogue)
    monkeypatch.setenv("CYTOWAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    server.shutdown()
    server.server_close()


def test_each_row_is_what_ewas_gives_and_the_tables_agree(study, compare):
    annotation = pd.DataFrame({"probe_id": study.betas.index, "chr": "1", "pos": np.arange(1, 1501)})
    result = compare(correct=["none", "sva", "reffree-ewas"], annotation=annotation)
    hits = {}
    for name, table in result.results.items():
        alone = cytowas.ewas(study.betas, study.samples, MODEL, correct=name, annotation=annotation)
        pd.testing.assert_frame_equal(table, alone.results)
        assert result.summary.loc[name, ["hits", "lambda"]].tolist() == [len(alone.hits), alone.inflation]
        hits[name] = set(alone.hits.index)
    row, unique = result.summary.loc["none"], hits["none"] - hits["sva"] - hits["reffree-ewas"]
    assert row["overlap_percent"] == pytest.approx(100 * len(hits["none"] & hits["sva"]) / len(hits["sva"]))
    assert row["jaccard"] == pytest.approx(len(hits["none"] & hits["sva"]) / len(hits["none"] | hits["sva"]))
    assert (row["unique"], row["effects_changed"]) == (len(unique), 0)
    assert set(result.hits.query("unique_to == 'none'").index) == unique
    assert set(result.common) == set.intersection(*hits.values()) != set()
    ratio = result.results["sva"]["effect"] / result.results["none"]["effect"]
    assert result.summary.loc["sva", "effects_changed"] == pytest.approx(1 - ratio.between(0.9, 1.1).mean())


@pytest.mark.usefixtures("nothing_to_download")
@pytest.mark.parametrize("panel", ["auto", "minfi-600"])
def test_a_missing_download_is_a_row_with_its_reason(compare, panel):
    result = compare(correct="houseman,none,latent", against="houseman", panel=panel, rounds=3)
    assert "HTTP status 404" in result.summary.loc["houseman", "reason"]
    assert result.summary["hits"].notna().tolist() == result.summary["verdict"].notna().tolist() == [False, True, True]
    assert "houseman could not run" in result.to_html()


@pytest.mark.usefixtures("nothing_to_download")
def test_it_is_an_error_when_nothing_can_run(compare):
    with pytest.raises(InputError, match=r"No correction could run. houseman: .* minfi: "):
        compare(correct="houseman,minfi")


@pytest.mark.parametrize("correct", ["auto", "auto,none"])
def test_a_joint_test_is_refused(correct, study):
    with pytest.raises(InputError, match="compare can take only one coefficient"):
        cytowas.compare(study.betas, study.samples, "~ ns(age, 3)", correct=correct)


def test_a_tiny_study_keeps_the_rows_that_it_can(study):
    result = cytowas.compare(study.betas.iloc[:1200:3, :12], study.samples, MODEL, panel="blood6-450k")
    assert "too few for EWASher" in result.summary.loc["ewasher", "reason"]
    assert result.summary["hits"].count() >= 8
    assert result.recommended is None
    assert any("The check could not run" in note for note in result.notes)


def test_one_correction_without_hits_still_has_a_report_and_plots(study):
    from matplotlib.figure import Figure

    samples = study.samples.assign(case=np.random.default_rng(0).permutation(study.samples["case"]))
    result = cytowas.compare(study.betas, samples, MODEL, correct="auto", rounds=0)
    assert result.hits.empty
    assert "1 of 1" in result.to_html()
    for plot in (result.plot_qq, result.plot_upset, result.plot_concordance):
        assert plot(ax := Figure().subplots()) is ax


def test_the_check_does_not_depend_on_threads_or_sample_order(study):
    first, second = (
        cytowas.compare(betas, study.samples, MODEL, correct="auto,ruv,sva", rounds=3, threads=threads).check
        for betas, threads in ((study.betas, 1), (study.betas.iloc[:, ::-1], 2))
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correct": "sva,svaa"}, "'svaa'; choose from"),
        ({"correct": []}, "at least one"),
        ({"correct": "none,auto", "against": "sva"}, "not among"),
        ({"rounds": 1}, "at least 3"),
    ],
)
def test_mistaken_options_are_refused(compare, options, message):
    with pytest.raises(InputError, match=message):
        compare(**options)


def test_the_command_fills_every_row_on_real_blood(validation_data, command, tmp_path):
    cohort = validation_data / "cohorts" / "arthritis-100"
    inputs = cohort / "betas.csv.gz", "--samples", cohort / "samples.csv", "--panel", cohort / "reference.csv.gz"
    status, _, messages = command("compare", *inputs, "--model", "~ case + age + sex", "--rounds", 3, "-o", tmp_path)
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)
    assert status == 0
    assert len(summary) == 10
    assert summary.drop(columns="reason").drop(index="sva").notna().all(axis=None)
    assert summary.loc["none", "verdict"] == "loses control"
    assert "cannot tell a confounder from a mediator" in messages
    outputs = json.loads((tmp_path / "run.json").read_text())["outputs"]
    assert {
        "overlap.csv",
        "hits.csv",
        "check.csv",
        "report.html",
        *(f"results-{name}.csv" for name in summary.index),
    } < set(outputs)
