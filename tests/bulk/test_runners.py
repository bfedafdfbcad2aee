"""The same job on real local Dask clusters."""

import os
import signal
import socket

import numpy as np
import pytest

from gpufp.errors import DeviceError
from gpufp.jobs.runners import Placement, open_runner
from tests.bulk.making import assert_same_table, extracted, noise, save, save_sigmf, steady

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


@pytest.fixture(autouse=True)
def captures(in_empty_folder):
    x = noise(400_000, level=0.01)
    for start in range(5000, 390_000, 10_000):
        x[start : start + 2000] += steady(2000, start)
    save("in/long.cf32", x)
    for place in range(20):
        save(f"in/{place:02}.cf32", steady(500, place))


def test_workers_give_the_same_rows():
    expected = extracted("in")
    assert len(expected) == 59
    assert_same_table(extracted("in", workers=2, chunk=100_000, batch=7), expected)


def test_workers_read_every_kind_of_store():
    save_sigmf("other/a", steady(900), [{"sample_start": 5, "sample_count": 300, "label": "x"}])
    np.savez_compressed("other/b.npz", steady(900).reshape(3, -1))
    h5py = pytest.importorskip("h5py")
    with h5py.File("other/c.h5", "w") as file:
        file.create_dataset("iq", data=steady(700), compression="gzip")
    expected = extracted("other")
    assert len(expected) == 5
    assert_same_table(extracted("other", workers=1), expected)


def test_a_joined_cluster_survives_a_killed_worker():
    with open_runner(Placement("cpu", workers=2)) as runner:
        workers = list(runner.client.run(os.getpid).values())
        steps = []

        def kill_one(done, total):
            steps.append(done)
            if len(steps) == 4:
                os.kill(workers[0], signal.SIGKILL)

        found = extracted("in", scheduler=runner.client.scheduler.address, batch=1, progress=kill_one)
        assert len(steps) > 20 and workers[0] not in runner.client.run(os.getpid).values()
    assert_same_table(found, extracted("in"))


def test_a_local_cluster_listens_on_loopback_alone():
    with open_runner(Placement("cpu", workers=1)) as runner:
        ours = [psutil.Process(pid) for pid in (os.getpid(), *runner.client.run(os.getpid).values())]
        listening = {c.laddr.ip for process in ours for c in process.net_connections() if c.status == "LISTEN"}
    assert listening == {"127.0.0.1"}


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr("gpufp.jobs.runners._CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(DeviceError, match=f"no Dask scheduler.*{address}"):
            extracted("in", scheduler=address)
