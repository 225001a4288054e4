"""Every other path that users call, at usual and at large sizes."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from common import BIN_S, Bench, heading, row, spikeline
from daemon import TRIALS, calibrated

#: Units and trials.
SIZES = [(16, 100), (192, 100), (192, 1000), (1920, 100), (4096, 100)]


def milliseconds(action: Callable[[], object], repeats: int) -> float:
    took = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        took.append(1e3 * (time.perf_counter() - start))
    return float(np.median(took))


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
        session = bench.session(units, trials)
        repeats, seconds = 7 if units < 1000 else 1, len(session.counts) * BIN_S
        inspect = milliseconds(partial(spikeline, "inspect", session.path), repeats)
        evaluate = milliseconds(partial(spikeline, "evaluate", session.path), min(repeats, 3))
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
