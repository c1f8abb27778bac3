import base64
import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cytowas


@pytest.fixture
def files(study, tmp_path):
    study.betas.to_csv(tmp_path / "betas.csv.gz")
    study.samples.to_csv(tmp_path / "samples.csv")
    return tmp_path / "betas.csv.gz", "--samples", tmp_path / "samples.csv"


def test_help_loads_no_scientific_library():
    code = "import sys, cytowas.cli; print({'numpy', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_every_public_name_loads():
    assert [getattr(cytowas, name).__name__ for name in cytowas.__all__] == cytowas.__all__


def test_demo_says_it_is_simulated_and_its_inputs_reproduce_it(command, tmp_path):
    demo = tmp_path / "demo"
    status, output, messages = command("demo", "-o", demo)
    assert (status, output) == (0, "")
    assert "simulated" in messages
    assert "These data are simulated" in (demo / "report.html").read_text()

    inputs = demo / "simulated_betas.csv", "--samples", demo / "simulated_samples.csv"
    command("ewas", *inputs, "--model", "~ case + age + sex", "--no-report", "-o", tmp_path / "again")
    first, again = (pd.read_csv(folder / "results.csv") for folder in (demo, tmp_path / "again"))
    pd.testing.assert_frame_equal(first, again)
    assert not (tmp_path / "again/report.html").exists()


def test_deconvolve_prints_only_the_fractions(command, files, study):
    status, output, _ = command("deconvolve", files[0])
    assert status == 0
    assert output.startswith("sample,Neu,NK,Bcell,CD4T,CD8T,Mono\nS0001,")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output), index_col=0), study.fractions, atol=0.03)


def test_ewas_writes_its_tables_and_record(command, files, tmp_path):
    assert command("ewas", *files, "--model", "~ age + case", "--test", "case", "-o", tmp_path / "out")[0] == 0
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert {"results.csv", "covariates.csv", "fractions.csv", "report.html"} <= set(record["outputs"])
    assert (record["version"], record["seed"], record["summary"]["tested"]) == (cytowas.__version__, 0, "case")
    assert record["inputs"] == {"betas": str(files[0]), "samples": str(files[2])}
    assert (tmp_path / "out/results.csv").read_text().startswith("cpg,effect,se,t,p,fdr,n,delta_beta,ci_low,ci_high,")


def test_a_mistake_gives_a_message_and_no_output(command, files, tmp_path):
    status, _, messages = command("ewas", *files, "--model", "~ csae", "-o", tmp_path / "out")
    assert status == 1
    assert "Error: The model names csae" in messages
    assert not (tmp_path / "out").exists()
    assert "does not exist" in command("deconvolve", tmp_path / "absent.csv")[2]
    assert "is a file" in command("deconvolve", files[0], "-o", files[2])[2]


def test_report_is_self_contained_and_keeps_users_text_as_text(study):
    hostile = "<script>$\\bad{$ 年"
    means = cytowas.load_panel("blood6-450k").means.rename(columns={"NK": hostile})
    sheet = study.samples.assign(arm=study.samples["case"].map({0: "0 mg", 1: hostile}))
    page = cytowas.ewas(study.betas, sheet, "~ arm", panel=means).to_html()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(addresses) == 8
    assert all(
        b"<script" not in base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")) for address in addresses
    )


@pytest.mark.parametrize(
    ("options", "cited", "not_cited"),
    [
        ({}, ["Houseman EA", "Gagnon-Bartsch JA", "Skovgaard IM", "Reinius LE"], ["Teschendorff"]),
        ({"correct": "reference", "method": "rpc", "p_values": "limma"}, ["Teschendorff AE"], ["Gagnon", "Skovgaard"]),
        ({"correct": "none", "scale": "m"}, ["Smyth GK", "M-values"], ["Houseman", "Gagnon"]),
    ],
)
def test_report_cites_exactly_what_ran(options, cited, not_cited, study):
    page = cytowas.ewas(study.betas, study.samples, "~ age", **options).to_html()
    assert [name for name in cited + not_cited if name in page] == cited


def test_another_commands_folder_is_refused_before_any_work(command, tmp_path):
    for _ in range(2):
        assert command("panel", "evaluate", "blood6-450k", "blood6-epic", "--no-report", "-o", tmp_path)[0] == 0
    assert "already has run.json" in command("deconvolve", tmp_path / "absent.csv", "-o", tmp_path)[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--baseline", "sex"], "--baseline sex needs a name and a value"),
        (["--set", "=3"], "--set =3 needs a name and a value"),
        (["--baseline", "sex=F", "--baseline", "sex=M"], "--baseline gives sex both F and M"),
    ],
)
def test_unclear_pairs_are_refused(options, message, command, tmp_path):
    assert message in command("ewas", "betas.csv", "--model", "~ sex", *options, "-o", tmp_path)[2]


def test_the_record_keeps_numpy_numbers_and_each_panels_file(tmp_path):
    cytowas.load_panel("blood6-450k").means.to_csv(tmp_path / "mine.csv")
    run = cytowas.evaluate_panel(["blood6-epic", tmp_path / "mine.csv"], seed=np.int64(3)).run
    assert (run.arguments["seed"], run.inputs) == (3, {"panels 2": str(tmp_path / "mine.csv")})
