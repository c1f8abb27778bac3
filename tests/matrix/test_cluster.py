"""A real scheduler and two worker processes, on loopback."""

import logging
import os
import signal
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import cytowas
from cytowas.io.matrices.betas import read_betas
from cytowas.matrix.resources import using

# A worker that is killed leaves its sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    study, path = (
        cytowas.simulate_blood(60, n_cpgs=3000, n_people=30),
        tmp_path_factory.mktemp("cluster") / "betas.zarr",
    )
    betas = study.betas.mask(np.random.default_rng(0).random(study.betas.shape) < 0.01)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cytowas.io.matrices.store.tiles._TILE_VALUES", 1)
        return cytowas.convert(betas, path, samples=study.samples)


def test_workers_read_their_own_blocks(client, store):
    with using(scheduler=client):
        processes = read_betas(store).stack(lambda block: np.full(len(block), os.getpid()))
    assert len(processes) == 3000
    assert set(processes) <= set(client.run(os.getpid).values())


@pytest.mark.parametrize("options", [{}, {"group": "person", "robust": True}, {"correct": "sva", "scale": "m"}])
def test_the_cluster_gives_the_local_results(options, client, store, monkeypatch):
    monkeypatch.setattr("cytowas.matrix.blocks._HELD_BYTES", 0)
    local = cytowas.ewas(store, None, "~ case + age", **options)
    spread = cytowas.ewas(store, None, "~ case + age", scheduler=client, **options)
    pd.testing.assert_frame_equal(spread.results, local.results, rtol=1e-6)


def test_the_command_takes_an_address(client, store, command, tmp_path):
    address = client.scheduler.address
    assert (
        command("ewas", store, "--model", "~ case", "--scheduler", address, "--no-report", "-o", tmp_path / "o")[0] == 0
    )
    spread = pd.read_csv(tmp_path / "o/results.csv", index_col=0)
    pd.testing.assert_frame_equal(spread, cytowas.ewas(store, None, "~ case").results, rtol=1e-6)


def test_a_worker_killed_mid_run_changes_nothing(client, store, tmp_path, monkeypatch):
    parent, fuse = os.getpid(), tmp_path / "fuse"
    fuse.touch()

    def die_once(block):
        if os.getpid() != parent and len(block) < 256 and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    def read_with_fuse(*arguments, **options):
        matrix = read_betas(*arguments, **options)
        return replace(matrix, steps=(*matrix.steps, die_once))

    monkeypatch.setattr("cytowas.matrix.blocks._HELD_BYTES", 0)
    monkeypatch.setattr("cytowas.association.inputs.read_betas", read_with_fuse)
    spread = cytowas.ewas(store, None, "~ case", scheduler=client)
    assert not fuse.exists()
    pd.testing.assert_frame_equal(spread.results, cytowas.ewas(store, None, "~ case").results, rtol=1e-6)


@pytest.mark.parametrize("normalise", ["noob", "funnorm"])
def test_preprocessing_spreads_by_sample(client, validation_data, tmp_path, normalise):
    folder = validation_data / "arrays/hm450-cutdown-idat"
    options = {"manifest": folder / "probes.csv", "controls": validation_data / "arrays/manifests/hm450_controls.csv"}
    options["normalise"] = normalise
    spread = cytowas.preprocess(folder, scheduler=client, staging=tmp_path / "staging", **options)
    pd.testing.assert_frame_equal(spread.betas, cytowas.preprocess(folder, **options).betas)


def test_an_unreachable_scheduler_is_a_clear_error(store, command, tmp_path, monkeypatch):
    monkeypatch.setattr("cytowas.matrix.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        status, _, messages = command("ewas", store, "--model", "~ case", "--scheduler", address, "-o", tmp_path / "o")
    assert status == 1
    assert f"No Dask scheduler answers at {address}" in messages
