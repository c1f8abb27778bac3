import contextlib
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import cytowas
from cytowas import InputError
from cytowas.matrix import machine, resources
from cytowas.matrix.spool import Spool

MEASURED = """
import atexit, pathlib, re, sys
from cytowas.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]))
main(sys.argv[1:])
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1048576", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"}),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {"memory/job/memory.limit_in_bytes": "1048576", "cpu/cpu.cfs_quota_us": "9", "cpu/cpu.cfs_period_us": "10"},
        ),
    ],
)
def test_limits_of_control_groups_are_respected(membership, files, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert (machine.available_memory(), machine.available_threads()) == (2**20, 1)


@pytest.mark.parametrize("memory", ["1.5G", "1536m", " 1.5 GiB", 3 * 2**29])
def test_sizes(memory):
    with resources.using(memory=memory):
        assert resources.current.get().memory == 3 * 2**29
    with pytest.raises(InputError, match="with its unit"), resources.using(memory="4"):
        pass


LATE_BLAS = """
from threadpoolctl import threadpool_info
from cytowas.matrix.resources import using
def threads():
    print(*sorted({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}))
threads()
with using(1):
    import scipy.linalg
    threads()
threads()
"""


def test_a_blas_that_loads_during_a_run_is_held_and_then_released():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    before, during, after = subprocess.check_output([sys.executable, "-c", LATE_BLAS], env=environment).splitlines()
    assert (during, after) == (b"1", before)


def test_parsed_values_move_to_disk_before_work_is_refused():
    values = np.random.default_rng(0).random((16_000, 1000))
    spool = Spool(1000, 2 * values.nbytes)
    spool.append(values.copy())
    with resources.using(1, machine.resident_memory() + 2**27):
        resources.require_memory(2**27, "More than was spare", briefly=True)
    assert np.array_equal(spool[:], values)


def test_a_study_that_cannot_fit_says_what_it_needs():
    betas = pd.DataFrame(np.full((30, 20_000), 0.5, np.float32)).add_prefix("S")
    sheet = pd.DataFrame({"case": np.arange(20_000) % 2}, betas.columns)
    with pytest.raises(InputError, match=r"sva on 30 CpGs and 20,000 samples needs about [\d.]+G .* may use 4G"):
        cytowas.ewas(betas, sheet, "~ case", correct="sva", memory="4G", threads=1)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A text matrix that takes 320 MB once parsed."""
    folder, study = tmp_path_factory.mktemp("large"), cytowas.simulate_blood(400, n_cpgs=1000, affected=0)
    rows = study.betas.iloc[600:].to_csv(header=False, index=False, float_format="%.2f").splitlines()
    with (folder / "betas.csv").open("w") as file:
        file.write(study.betas.iloc[:600].to_csv(float_format="%.3f"))
        file.writelines(f"sim{i},{rows[i % 400]}\n" for i in range(100_000))
    study.samples.to_csv(folder / "samples.csv")
    return "ewas", folder / "betas.csv", "--samples", folder / "samples.csv", "--model", "~ age", "--correct", "none"


@linux
def test_the_memory_asked_for_is_enough_for_input_that_does_not_fit_in_it(large, tmp_path):
    def run(memory):
        arguments = *large, "--threads", "2", "--memory", memory, "-o", tmp_path / "out"
        return subprocess.run([sys.executable, "-c", MEASURED, *arguments], capture_output=True, text=True)

    refused = run("100M")
    assert refused.returncode == 1
    assert 300 < int(re.search(r"needs about (\d+)M", refused.stderr)[1]) < 560
    done = run("560M")
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 560 * 1024
    assert len(pd.read_csv(tmp_path / "out/results.csv")) == 100_600


def test_an_interrupt_that_a_library_swallows_still_stops_the_output(command, study, tmp_path, monkeypatch):
    def swallow(*_, **__):
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("cytowas.api.result.write_csv", swallow)
    study.betas.to_parquet(tmp_path / "betas.parquet")
    assert command("deconvolve", tmp_path / "betas.parquet", "-o", tmp_path / "out", "--no-report")[0] == 143
    assert [path.name for path in tmp_path.iterdir()] == ["betas.parquet"]


@linux
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_run_stopped_while_writing_leaves_the_earlier_result(name, command, study, tmp_path):
    sent = signal.Signals[name]
    study.betas.to_parquet(tmp_path / "betas.parquet")
    arguments = "deconvolve", tmp_path / "betas.parquet", "-o", (out := tmp_path / "out")
    command(*arguments, "--no-report", "--method", "nnls")
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    # Under nohup the tests would pass on their own deafness to SIGHUP.
    heeding = "import signal as s; s.signal(s.SIGHUP, s.SIG_DFL); from cytowas.__main__ import run; run()"
    with subprocess.Popen([sys.executable, "-c", heeding, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while not list(out.glob(".*/fractions.csv")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(sent)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()} == before
    assert sent == signal.SIGKILL or sorted(os.listdir(out)) == sorted(before)  # noqa: PTH208
    assert command(*arguments, "--no-report")[0] == 0


@linux
@pytest.mark.parametrize("verb", ["deconvolve", "convert"])
def test_a_disk_that_takes_no_more_gives_a_message_and_no_output(verb, study, tmp_path):
    study.betas.to_parquet(tmp_path / "betas.parquet")
    limited = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); from cytowas.cli import "
        "main; main()"
    )
    cytowas.deconvolve(study.betas)
    output = ["-o", tmp_path / "out"] if verb == "deconvolve" else [tmp_path / "out.h5ad"]
    arguments = verb, tmp_path / "betas.parquet", *output
    done = subprocess.run([sys.executable, "-B", "-c", limited, *arguments], capture_output=True, text=True)
    assert re.fullmatch(r"Error: .*File too large", done.stderr.splitlines()[-1])
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert [path.name for path in tmp_path.iterdir()] == ["betas.parquet"]
