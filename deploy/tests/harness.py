"""Runs the real daemon, `$SPIKELINE`, on loopback."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

DEPLOY = Path(__file__).resolve().parents[1]
ROOT = DEPLOY.parent
SPIKELINE = Path(os.environ.get("SPIKELINE", ROOT / "target/release/spikeline")).resolve()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def until(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return outcome


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def serving(*command, **options):
    """Runs a `serve` command line on free ports, and gives its process and HTTP address."""
    ports = ["--inputs=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--json"]
    with running(*command, *ports, stdout=subprocess.PIPE, **options) as process:
        yield process, json.loads(process.stdout.readline())["http"]


def write_session(path):
    """24 reaches of a second each, by 24 cosine-tuned units."""
    random, starts = np.random.default_rng(1), np.arange(24.0)
    angles = starts * 3 % 8 * np.pi / 4
    speeds = np.r_[np.zeros(10), np.hanning(40)]
    velocity = np.vstack([np.outer(speeds, [np.cos(angle), np.sin(angle)]) for angle in angles])
    np.savez(
        path,
        counts=random.poisson(0.6 * np.exp(velocity @ random.normal(size=(2, 24)))),
        bin_ms=20,
        behavior=velocity,
        trial_start_time=starts,
        trial_go_time=starts + 0.2,
        trial_stop_time=starts + 1,
        trial_direction=angles,
    )
    return path
