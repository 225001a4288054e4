"""Runs the real daemon, `$SPIKELINE`, on loopback."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from spikeline import Control, Rig, Task

ROOT = Path(__file__).parents[3]
SPIKELINE = os.environ.get("SPIKELINE", ROOT / "target/release/spikeline")
# Long enough for any machine, so that only the tests of freshness ever see a prediction expire.
PATIENCE = 30


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return outcome


def run(*arguments):
    return subprocess.run([SPIKELINE, *arguments], capture_output=True, text=True, timeout=120)


class Daemon:
    def __init__(self, state, cleanup):
        with ExitStack() as held:
            ports = [
                held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)
            ]
        self.inputs, self.predictions = (f"tcp://127.0.0.1:{port}" for port in ports[:2])
        self.control, self.state, self.cleanup = Control(f"127.0.0.1:{ports[2]}"), state, cleanup
        self.flags = [
            "--inputs",
            self.inputs,
            "--predictions",
            self.predictions,
            "--http",
            self.control.address,
        ]

    def start(self, *flags):
        self.process = subprocess.Popen([SPIKELINE, "serve", *self.flags, "--state-dir", self.state, *flags])
        self.cleanup.callback(self.process.wait)
        self.cleanup.callback(self.process.kill)
        return self

    def connect(self, kind=Rig, **options):
        options = {"http": self.control.address, "max_age": PATIENCE, **options}
        peer = self.cleanup.enter_context(kind(self.inputs, self.predictions, **options))
        peer.wait_until_ready(PATIENCE)
        return peer

    def task(self, **options):
        return self.connect(Task, **options)


@pytest.fixture
def stopped(tmp_path):
    with ExitStack() as cleanup:
        yield Daemon(tmp_path / "state", cleanup)


@pytest.fixture
def daemon(stopped):
    return stopped.start()


class Subject:
    """32 cosine-tuned units."""

    def __init__(self):
        self.random = np.random.default_rng(1)
        self.tuning = self.random.normal(0, 0.06, (32, 2))

    def counts(self, velocity=(0, 0)):
        return self.random.poisson(0.6 * np.exp(self.tuning @ velocity))

    def reach(self, angle):
        """The counts and the velocity of each of 40 bins."""
        speeds = np.r_[np.zeros(5), 15 * np.hanning(35)]
        return [(self.counts(v), v) for v in np.outer(speeds, [np.cos(angle), np.sin(angle)])]

    def trials(self, rig, trials=16):
        sent = []
        for angle in np.arange(trials) * 3 % 8 * np.pi / 4:
            first = rig.seq
            sent += [(counts, velocity, rig.step(counts, velocity)) for counts, velocity in self.reach(angle)]
            assert rig.mark_trial(first, first + 5, rig.seq, angle)
        return sent


@pytest.fixture
def subject():
    return Subject()


@pytest.fixture
def rig(daemon, subject):
    """Calibrated."""
    rig = daemon.connect()
    subject.trials(rig)
    rig.calibrate()
    return rig
