"""A command refuses an output folder that it could not write to before it reads any input."""

import subprocess
import sys

import pytest

from cytowas.io.output import reserved

EWAS = "ewas absent.csv --model ~age"


@pytest.mark.parametrize(
    ("words", "in_the_way", "is_written"),
    [
        (EWAS, "results.csv", True),
        (EWAS, "report.html", True),
        (f"{EWAS} --no-report", "report.html", False),
        (EWAS, "fractions.csv", True),
        (f"{EWAS} --correct none", "fractions.csv", False),
        (f"{EWAS} --export metal", "metal.txt", True),
        (EWAS, "metal.txt", False),
        ("deconvolve absent.csv", "fractions.csv", True),
        ("combat absent.csv --batch plate", "betas.zarr", True),
        ("compare absent.csv --model ~age", "summary.csv", True),
        ("panel build absent.csv", "panel.csv", True),
        ("demo", "results.csv", True),
    ],
)
def test_a_clash_is_refused_before_the_work(command, tmp_path, words, in_the_way, is_written):
    (tmp_path / in_the_way).write_text("mine")
    status, _, messages = command(*words.split(), "-o", tmp_path)
    assert (status, f"already has {in_the_way}" in messages) == (1, is_written)
    assert [path.name for path in tmp_path.iterdir()] == [in_the_way]


@pytest.mark.parametrize("words", [f"{EWAS} -o out.csv", "convert absent.csv out.csv"])
def test_a_second_process_is_refused_before_the_work(tmp_path, words):
    with reserved(tmp_path / "out.csv"):
        done = subprocess.run([sys.executable, "-m", "cytowas", *words.split()], cwd=tmp_path, capture_output=True)
    assert b"Another run is writing to out.csv" in done.stderr
    assert not list(tmp_path.iterdir())
