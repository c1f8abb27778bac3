"""A report as a real browser shows it."""

import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest

import cytowas

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report allows no scripts, so a page around it does the measuring.
FRAME = """<meta charset="utf-8"><iframe src="out/report.html" width="700" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = encodeURIComponent(JSON.stringify({
  drawn: [...page.images].map(image => image.naturalWidth > 0),
  heading: page.querySelector('h1').innerText,
  markup: page.querySelectorAll('script, marquee').length,
  overflow: root.scrollWidth - root.clientWidth,
}))"></iframe>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_plots_draw_and_labels_stay_text(study, tmp_path):
    label = "<marquee>a & $b$</marquee>"
    sheet = study.samples.assign(arm=study.samples["case"].map({0: "control", 1: label}))
    cytowas.ewas(study.betas, sheet, "~ arm", correct="reference").save(tmp_path / "out")
    (tmp_path / "frame.html").write_text(FRAME, encoding="utf-8")
    arguments = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run(
        [*arguments, (tmp_path / "frame.html").as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    seen = json.loads(unquote(re.search("<body>(.*)</body>", dom.stdout, re.DOTALL)[1]))
    assert seen == {
        "drawn": [True] * 7,
        "heading": f"Epigenome-wide association with arm[{label}]",
        "markup": 0,
        "overflow": 0,
    }
