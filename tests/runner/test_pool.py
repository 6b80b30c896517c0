import itertools
import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest

from geocrack import GeocrackError, runner

BUSY_SCRIPT = """
import os, time
from geocrack import runner

def work(seconds):
    time.sleep(seconds)
    return os.getpid()

with runner.process_pool(1) as pool:  # with no __main__ guard
    for pid in pool.map(work, [0, 600]):
        print(pid, flush=True)
"""


@pytest.mark.parametrize("open_pool", [runner.thread_pool, runner.process_pool])
def test_map_gives_results_in_order_and_raises_a_workers_error(open_pool):
    large = np.arange(500_000.0)
    with open_pool(2) as pool:
        scaled = pool.map(lambda row, factor: large[row] * factor, range(40), itertools.repeat(2))
        assert list(scaled) == list(range(0, 80, 2))
        with pytest.raises(ValueError, match="invalid literal"):
            list(pool.map(int, ["1", "x"]))


def test_processes_share_a_large_array_without_changing_it():
    def write_and_describe(array, value):
        array[0] = value
        return array[0], array[-1], array.flags.owndata

    large = np.arange(500_000.0)
    with runner.process_pool(1) as pool:
        assert list(pool.map(partial(write_and_describe, large), [7])) == [(7, 499_999, False)]
    assert large[0] == 0


def test_few_calls_are_under_way_however_many_there_are():
    drawn = itertools.count()
    with runner.thread_pool(2) as pool:
        assert list(itertools.islice(pool.map(abs, drawn), 200)) == list(range(200))
    assert next(drawn) <= 200 + 2 * runner.pool.CALLS_AHEAD


def test_a_killed_worker_is_a_clear_error():
    with pytest.raises(GeocrackError, match="process was killed"), runner.process_pool(1) as pool:
        pool.submit(os._exit, 9).result()


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_or_killed_script_leaves_no_worker_behind(name, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(BUSY_SCRIPT, encoding="utf-8")
    with subprocess.Popen(
        [sys.executable, script],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(getattr(signal, name))
        parent.wait(60)
    deadline = time.monotonic() + 60
    while is_alive(worker) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_alive(worker)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
