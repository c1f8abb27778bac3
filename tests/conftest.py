import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings

import cytowas
from cytowas.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CYTOWAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """A test that would download from a real address fails before it asks for one."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host not in (None, "localhost", "127.0.0.1", "::1"):
            pytest.fail(f"This test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def validation_data():
    """The folder of real data and R's outputs, which cannot ship with the project."""
    folder = os.environ.get("CYTOWAS_VALIDATION_DATA")
    if not folder:
        pytest.skip("CYTOWAS_VALIDATION_DATA does not name the folder of validation data")
    return Path(folder)


@pytest.fixture(scope="session")
def expected():
    """The committed inputs and the outputs of R on them, made by validation/make_expected.R."""
    return Path(__file__).parent / "expected"


@pytest.fixture(scope="session")
def study():
    """A small simulated study. Do not modify it."""
    return cytowas.simulate_blood(60, n_cpgs=1500, affected=0.03, effect=0.04, seed=1)


@pytest.fixture
def command(capsys):
    """Run the command line in this process, and return its exit status, output and messages."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        status, streams = stopped.value.code, capsys.readouterr()
        return (1, streams.out, streams.err + status) if isinstance(status, str) else (status, *streams)

    return run
