"""Figures that are drawn in forks of the command."""

import os
import sys
import threading
import time

import psutil
import pytest

import cytowas
from cytowas.cli.terminal import showing_progress
from cytowas.matrix.resources import using
from cytowas.report import processes
from cytowas.report.processes import map_forked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture
def in_command(monkeypatch):
    # Earlier tests may have left idle threads, such as Dask's.
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    before = psutil.Process().children()
    with showing_progress(), using(2, "100G"):
        yield
    assert psutil.Process().children() == before


def slow_pid(_):
    time.sleep(0.03)
    return os.getpid()


def test_pieces_are_shared_and_come_back_in_order(in_command):
    assert len(set(map_forked(slow_pid, range(10)))) == 2
    assert map_forked(lambda number: str(number) * 1000, range(300)) == [str(number) * 1000 for number in range(300)]


def test_one_thread_scarce_memory_or_another_thread_keeps_the_work_in_this_process(in_command, monkeypatch):
    for resources in (using(1), using(2, "500M")):
        with resources:
            assert set(map_forked(slow_pid, range(3))) == {os.getpid()}
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    assert set(map_forked(slow_pid, range(3))) == {os.getpid()}


def test_the_library_never_forks():
    with using(2):
        assert set(map_forked(slow_pid, range(3))) == {os.getpid()}


def test_the_work_of_a_fork_that_dies_or_cannot_start_is_done_again(in_command, monkeypatch):
    parent = os.getpid()
    assert map_forked(lambda number: number if slow_pid(0) == parent else os._exit(1), range(4)) == [0, 1, 2, 3]

    def refused():
        raise BlockingIOError

    monkeypatch.setattr(processes.os, "fork", refused)
    assert map_forked(abs, [-1, -2]) == [1, 2]


def test_an_error_reaches_the_caller_whichever_process_meets_it(in_command):
    with pytest.raises(ZeroDivisionError):
        map_forked(lambda number: slow_pid(0) / (number - 1), range(4))


def test_an_interruption_ends_the_forks_at_once(in_command):
    parent, start = os.getpid(), time.monotonic()
    with pytest.raises(SystemExit):
        map_forked(lambda _: sys.exit(130) if slow_pid(0) == parent else time.sleep(60), range(4))
    assert time.monotonic() - start < 30


def test_the_page_is_the_same_however_it_is_drawn(study, in_command):
    result = cytowas.deconvolve(study.betas)
    with using(1):
        alone = result.to_html()
    assert result.to_html() == alone
