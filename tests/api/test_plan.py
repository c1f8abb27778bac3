import gzip
import json
import re
from datetime import date
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError
from cytowas.api.plan import running
from cytowas.association.corrections.auto import factors
from cytowas.inference import projection

CRUDE = {"model": "~ exposure", "correct": "none", "p_values": "limma"}


@pytest.fixture(scope="module")
def sheet(study):
    rng = np.random.default_rng(0)
    extra = {"bmi": rng.normal(26, 4, 60), "gappy": np.r_[[np.nan] * 3, rng.normal(size=57)], "constant": 1}
    return study.samples.assign(**extra, rare=np.arange(60) < 2)


@pytest.fixture
def plan(study, sheet):
    return {"betas": study.betas[-200:], "samples": sheet, "exposures": ["case", "bmi"], "models": {"crude": CRUDE}}


@pytest.fixture
def runs(monkeypatch):
    """The names of the analyses that are run. One that is named in ``runs.stop`` is interrupted."""

    class Runs(list):
        stop = None

    names, analyse = Runs(), running._analyse

    def counted(work, job, *others):
        if job.name == names.stop:
            raise KeyboardInterrupt
        names.append(job.name)
        return analyse(work, job, *others)

    monkeypatch.setattr(running, "_analyse", counted)
    return names


def test_each_analysis_equals_its_single_run(study, sheet, plan, monkeypatch):
    monkeypatch.setattr(factors, "find_residual_space", searches := Mock(wraps=factors.find_residual_space))
    monkeypatch.setattr(projection, "fits_from", projected := Mock(wraps=projection.fits_from))
    betas = study.betas.copy()
    # One sample has no fractions, and so leaves the study halfway.
    betas.iloc[700:760:3, 5:9], betas.iloc[:650, 11] = np.nan, np.nan
    options = {"trim": 3, "exclude": list(betas.index[-20:])}
    models = {"full": {"model": "~ age + exposure + sex", **options}}
    exposures = ["case", "bmi", "gappy", "age"]
    result = cytowas.plan(plan | {"betas": betas, "exposures": exposures, "models": models}, threads=2)
    # Once for case and bmi, once for the samples that have gappy, and once for the covariates without age.
    assert searches.call_count == 3
    assert projected.call_count >= 6
    assert list(result.summary.columns[:6]) == ["exposure", "model", "stratum", "n", "lambda", "hits"]
    for row in result.summary.itertuples():
        single = cytowas.ewas(betas, sheet, f"~ {row.exposure} + age + sex", **options)
        assert (row.n, row.hits) == (len(single.covariates), len(single.hits))
        ours, numbers = result.results(row.exposure, "full"), single.results.select_dtypes("number")
        assert list(ours) == list(single.results)
        np.testing.assert_allclose(ours[numbers.columns], numbers, rtol=1e-5, atol=1e-12)
    assert result.summary["hits"][0] > 10


def test_strata_leave_out_their_column(study, sheet, plan):
    model = CRUDE | {"model": "~ exposure + age + sex", "subset": "age > 35"}
    result = cytowas.plan(plan | {"exposures": ["bmi", "sex"], "strata": "sex", "models": {"m": model}})
    first, second = sorted(sheet["sex"].unique())
    assert result.summary[["exposure", "stratum"]].to_numpy().tolist() == [
        ["bmi", "all"],
        ["bmi", f"sex={first}"],
        ["bmi", f"sex={second}"],
        ["sex", "all"],
    ]
    options = {"subset": f"age > 35 and sex == '{second}'", "correct": "none", "p_values": "limma"}
    single = cytowas.ewas(plan["betas"], sheet, "~ bmi + age", **options)
    np.testing.assert_allclose(result.results("bmi", "m", f"sex={second}")["p"], single.results["p"], rtol=1e-7)


def test_exposures_may_be_patterns_and_terms_and_defaults_reach_every_model(plan):
    models = {"a": {"model": "~ exposure"}, "b": {"model": "~ age", "subset": "bmi > 22"}}
    summary = cytowas.plan(
        plan | {"exposures": ["?a?e", "AGE", "log(bmi)"], "models": models, "subset": "age > 0"}, check=True
    )
    rows = summary.summary[["exposure", "model", "n"]].to_numpy().tolist()
    assert rows[:4] == [["case", "a", 60], ["rare", "a", 60], ["age", "a", 60], ["log(bmi)", "a", 60]]
    assert rows[4:] == [["age", "b", (plan["samples"]["bmi"] > 22).sum()]]


def test_a_failed_analysis_is_a_row_with_its_reason(plan, tmp_path):
    models = {"crude": CRUDE, "cells": {"model": "~ case", "correct": "reference"}}
    result = cytowas.plan(plan | {"exposures": ["constant", "bmi"], "models": models}, tmp_path / "out")
    saved = pd.read_csv(tmp_path / "out/summary.csv")
    assert list(saved["status"]) == ["failed", "done", "failed"]
    assert "constant is the same in all 60 samples" in saved["reason"][0]
    assert "markers" in saved["reason"][2]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "constant is the same" in page
    assert "data:image/svg" in page
    with pytest.raises(InputError, match="no results"):
        result.results("constant", "crude")
    with pytest.raises(InputError, match="None of the plan's analyses"):
        cytowas.plan(plan | {"exposures": ["constant"]})


@pytest.mark.parametrize(
    ("top", "model", "message"),
    [
        ({}, {"corect": "none"}, "key corect, which is not known. Did you mean correct"),
        ({}, {"correct": "svaa"}, r"\[models.late\]: correct is 'svaa'"),
        ({}, {"robust": "no"}, "robust is 'no'; give true or false"),
        ({}, {"factors": 2}, "factors= applies to"),
        ({}, {"model": "~ exposure + agee"}, "names agee, which is not a column"),
        ({}, {"model": "~ exposure + + ("}, "Cannot use the model"),
        ({}, {"subset": "height > 2"}, "names height"),
        ({}, {"group": "family"}, "names family"),
        ({}, {"baseline": "F"}, "give names and values"),
        ({}, {"betas": "other.csv"}, "a plan gives once"),
        ({}, {"fractions": "absent.csv", "correct": "reference"}, "absent.csv"),
        ({"threads": 2}, {}, "Give it to the command"),
        ({"exposures": ["smoking"]}, {}, r"\[models.crude\], \[models.late\]: exposures has smoking"),
        ({"exposures": []}, {}, "list them above it"),
        ({"strata": ["bmi"]}, {}, "bmi, with 60 values"),
        ({"share": {"file": "{model}.csv"}}, {}, "would both be shared as crude.csv"),
        ({"share": {"file": "../{exposure}{model}.csv"}}, {}, "must be a name"),
        ({"share": {"file": "{cohort}{exposure}{model}.csv"}}, {}, "your cohort's name"),
        ({"share": {"columns": {"max": "MAX"}}}, {}, "max cannot be shared"),
    ],
)
def test_a_mistake_in_the_last_model_stops_the_plan_before_any_work(plan, runs, tmp_path, top, model, message):
    with pytest.raises(InputError, match=message):
        cytowas.plan(plan | top | {"models": {"crude": CRUDE, "late": CRUDE | model}}, tmp_path / "out")
    assert not runs
    assert not list(tmp_path.iterdir())


def test_a_plan_resumes_and_repeats_only_what_changed(plan, runs, tmp_path):
    def run(**changes):
        runs.clear()
        cytowas.plan(plan | changes, out, report=False)
        return list(runs)

    out, both = tmp_path / "out", ["case_crude_all", "bmi_crude_all"]
    runs.stop = both[1]
    with pytest.raises(KeyboardInterrupt):
        run()
    assert [path.name for path in out.iterdir()] == [".cytowas-unfinished"]
    runs.stop = None
    assert run() == both[1:]
    assert sorted(path.name for path in out.iterdir()) == ["analyses", "run.json", "share", "summary.csv"]
    assert run(exposures=["case", "bmi", "age"], share={"file": "x_{exposure}.csv"}) == ["age_crude_all"]
    assert run() == []
    assert sorted(path.stem for path in (out / "share").glob("*_all.csv")) == sorted(both)
    assert not (out / "analyses/age_crude_all").exists()

    (out / "share/bmi_crude_all.csv").write_text("edited")
    assert run() == both[1:]
    betas = plan["betas"].copy()
    betas.iloc[77, 3] = 0.5
    for changes in ({"betas": betas}, {}, {"samples": plan["samples"].assign(age=50)}, {}, {"scale": "m"}):
        assert run(**changes) == both

    (out / "share/letter.txt").write_text("mine")
    with pytest.raises(InputError, match=r"share/letter\.txt"):
        run()


def test_the_command_follows_the_consortiums_names(plan, command, tmp_path):
    plan["betas"].to_parquet(tmp_path / "betas.parquet")
    plan["samples"].to_csv(tmp_path / "samples.csv")
    text = """
        betas = "betas.parquet"
        samples = "samples.csv"
        [models."model 1"]
        model = "~ bmi"
        correct = "none"
        p-values = "limma"
        export = "metal"
        [share]
        cohort = "Oslo"
        file = "{cohort}_{model}_{date}.txt.gz"
        columns = { cpg = "probeID", n = "N", effect = "BETA", se = "SE", n_cases = "CASES" }
    """
    (tmp_path / "plan.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert command("plan", tmp_path / "plan.toml", "--check")[1].splitlines()[1] == "bmi,model 1,all,60,ready,"
    assert command("plan", tmp_path / "plan.toml", "-o", tmp_path, "--no-report")[0] == 0
    shared = pd.read_csv(tmp_path / f"share/Oslo_model-1_{date.today():%Y%m%d}.txt.gz", sep="\t")
    own = pd.read_csv(tmp_path / "analyses/bmi_model-1_all/results.csv")
    assert list(shared) == ["probeID", "N", "BETA", "SE", "CASES"]
    assert (
        shared[["probeID", "N", "BETA", "SE"]].to_numpy().tolist()
        == own[["cpg", "n", "effect", "se"]].to_numpy().tolist()
    )
    assert (tmp_path / "share/bmi_model-1_all/metal.txt").is_file()
    assert command("plan", tmp_path / "plan.toml", "-o", tmp_path, "--no-report")[2].count("from an earlier run") == 1
    record = json.loads((tmp_path / "analyses/bmi_model-1_all/run.json").read_text("utf-8"))
    assert record["inputs"]["betas"] == str(tmp_path / "betas.parquet")

    (tmp_path / "plan.toml").write_text(text.replace('"~ bmi"', "“~ bmi”"), "utf-8")
    assert "not valid TOML" in command("plan", tmp_path / "plan.toml", "--check")[2]


def test_share_names_no_sample_and_no_path(study, sheet, tmp_path):
    """The IDs get into warnings, a subset, a formula, strata, an exposure's name, a model's name and the paths."""
    ids = [f"Person{i:02d}x" for i in range(60)]
    folder = tmp_path / ids[9]
    folder.mkdir()
    betas = study.betas.set_axis(ids, axis=1)
    betas.iloc[-1, 7:] = np.nan
    betas.to_parquet(folder / "betas.parquet")
    study.fractions.set_axis(ids).to_csv(folder / "cells.csv")
    kin = [ids[0]] * 20 + [ids[1]] * 38 + ["secret"] * 2
    table = sheet.set_axis(ids).assign(
        who=[f"of {name}" for name in ids], kin=kin, **{f"like {ids[4]}": sheet["bmi"].array}
    )
    table.rename_axis("id").to_csv(folder / "samples.csv")
    models = {
        "auto": {"model": "~ exposure + age", "exposures": ["gappy", "rare", "constant", f"like {ids[4]}"]},
        "given": {"model": "~ case", "correct": "reference", "fractions": str(folder / "cells.csv")},
        "chosen": CRUDE | {"model": "~ case + kin", "subset": f"who != 'of {ids[5]}'", "strata": ["kin"]},
        "flagged": CRUDE | {"model": f"~ bmi + I(who == 'of {ids[6]}')"},
        "levels": CRUDE | {"model": "~ kin", "subset": "kin != 'secret'"},
        f"without {ids[7]}": CRUDE | {"model": "~ case"},
    }
    plan = {"betas": folder / "betas.parquet", "samples": folder / "samples.csv", "models": models}
    result = cytowas.plan(
        plan | {"share": {"file": "{exposure}.{model}.{stratum}.csv.gz"}}, folder / "out", report=False
    )

    def text(part):
        files = [path for path in (folder / "out" / part).rglob("*") if path.is_file()]
        contents = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files]
        return " ".join([*(path.name for path in files), *(content.decode() for content in contents)]).casefold()

    private, shared = text("analyses"), text("share")
    assert all(name.casefold() in private for name in ids)
    assert [name for name in [*ids, "secret", tmp_path.name, "cells.csv"] if name.casefold() in shared] == []
    assert not re.search(r"\b(min|max|median)\b", shared)
    summary = pd.read_csv(folder / "out/share/summary.csv")
    done = summary[summary["status"] == "shared"]
    assert list(done["model"]) == ["auto", "given", "chosen", "flagged"]
    assert summary.drop(done.index)[["n", "lambda", "hits", "file"]].isna().all(axis=None)
    assert (result.summary["status"] == "withheld").sum() >= 5
    for file in done["file"]:
        assert list(pd.read_csv(folder / "out/share" / file)["cpg"]) == list(betas.index[:-1])


@pytest.mark.parametrize(
    ("in_the_west", "expected"), [(1, ["done", "done", "withheld"]), (0, ["done", "done", "done"])]
)
def test_a_stratum_is_withheld_if_subtraction_would_give_another_away(plan, sheet, in_the_west, expected):
    exposed = np.r_[np.arange(25) < 8, np.arange(20) < 6, np.arange(15) < in_the_west]
    samples = sheet.assign(region=["east"] * 25 + ["north"] * 20 + ["west"] * 15, exposed=exposed)
    summary = cytowas.plan(plan | {"samples": samples, "exposures": ["exposed"], "strata": ["region"]}).summary
    assert list(summary["status"]) == [*expected, "withheld" if in_the_west else "failed"]


def test_analyses_spread_over_a_clusters_workers(plan, tmp_path):
    distributed = pytest.importorskip("distributed")
    plan = plan | {
        "betas": cytowas.convert(plan["betas"], tmp_path / "betas.zarr"),
        "exposures": ["case", "bmi", "age"],
    }
    local = cytowas.plan(plan)
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1", "protocol": "tcp"}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.Client(**options) as client, distributed.get_task_stream(client) as stream:
        remote = cytowas.plan(plan, tmp_path / "out", report=False, scheduler=client)
    assert len({task["worker"] for task in stream.data if "run_analyses" in str(task["key"])}) == 2
    pd.testing.assert_frame_equal(remote.summary, local.summary)
    pd.testing.assert_frame_equal(remote.results("age", "crude"), local.results("age", "crude"))


def test_a_real_cohort_split_by_slide_pools_to_its_own_result(validation_data, tmp_path):
    folder = validation_data / "cohorts/blood-729"
    betas, sheet = (pd.read_csv(folder / name, index_col=0) for name in ("betas.csv.gz", "samples.csv"))
    model = {"model": "~ age + gender", "correct": "none"}
    for part, rows in sheet.groupby(pd.factorize(sheet["slide"], sort=True)[0] % 4):
        plan = {"betas": betas[rows.index], "samples": rows, "models": {"m": model}}
        cytowas.plan(plan, tmp_path / f"part{part}", report=False)
    pooled, whole = cytowas.meta(sorted(tmp_path.glob("*/share/age_m_all.csv"))), cytowas.ewas(betas, sheet, **model)
    assert (pooled.results["n"] == 729).all()
    assert np.corrcoef(pooled.results["z"], whole.results["t"][pooled.results.index])[0, 1] > 0.99
    assert len(pooled.hits.index.intersection(whole.hits.index)) > 0.9 * len(whole.hits) > 50
