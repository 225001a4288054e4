"""Every other path that users call, at usual and at large sizes."""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from common import Bench, heading, row
from daemon import BIN_S, TRIALS, calibrated

#: Units and trials.
SIZES = [(16, 100), (192, 100), (192, 1000), (1920, 100), (4096, 100)]


def milliseconds(action: Callable[[], object], repeats: int) -> float:
    took = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        took.append(1e3 * (time.perf_counter() - start))
    return float(np.median(took))


def command(*words: object) -> None:
    subprocess.run([os.environ["SPIKELINE"], *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def paths(bench: Bench) -> None:
    routes = ("/v1/status", "/metrics", "/v1/trials", "/v1/live")
    columns = (
        "Units",
        "Minutes",
        "`inspect`",
        "`evaluate`",
        "× real time",
        f"Calibrate {TRIALS} trials",
        *routes,
    )
    heading("Other paths, in ms", *columns)
    for units, trials in SIZES:
        session, path = bench.session(units, trials), bench.folder / "session.npz"
        first, go, end, angle = session.trials.T.astype(float)
        times = {
            "trial_start_time": first * BIN_S,
            "trial_go_cue_time": go * BIN_S,
            "trial_stop_time": end * BIN_S,
        }
        np.savez(
            path, counts=session.counts, behavior=session.behavior, bin_ms=20, trial_target_dir=angle, **times
        )
        repeats, seconds = 7 if units < 1000 else 1, len(session.counts) * BIN_S
        inspect = milliseconds(partial(command, "inspect", path), repeats)
        evaluate = milliseconds(partial(command, "evaluate", path), min(repeats, 3))
        with calibrated(session) as daemon:
            calibrate = milliseconds(
                partial(daemon.http, "/v1/calibrations", {"last_trials": TRIALS}), repeats
            )
            gets = [f"{milliseconds(partial(daemon.http, route), 21):.1f}" for route in routes]
        sizes = (f"{units:,}", f"{seconds / 60:.0f}")
        row(
            *sizes,
            *(f"{value:,.0f}" for value in (inspect, evaluate, 1e3 * seconds / evaluate, calibrate)),
            *gets,
        )
