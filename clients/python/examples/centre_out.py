"""A centre-out task in closed loop, with a made-up cortex in place of an array.

Start `spikeline serve`, then run this. The cursor first moves by itself while the subject watches. After a
calibration the subject takes over, and a second calibration uses what it meant to do, as ReFIT does.
"""

import argparse
import time

import numpy as np
from numpy.typing import NDArray

from spikeline import Rig, Status, intended_velocity

BIN_S, TARGET_CM, RADIUS_CM, PEAK_CM_S = 0.02, 8.0, 1.5, 20.0
REST_BINS, HOLD_BINS, LONGEST_BINS = 10, 10, 150


class Cortex:
    """96 cosine-tuned units. Replace it with your acquisition system."""

    def __init__(self, real_time: bool) -> None:
        self.random, self.real_time, self.due = np.random.default_rng(0), real_time, time.monotonic()
        self.tuning = self.random.normal(0, 0.5, (96, 2))
        self.rest_hz = self.random.uniform(5, 30, 96)

    def next_bin(self, intent: NDArray[np.float64]) -> NDArray[np.int64]:
        self.due = max(self.due + BIN_S, time.monotonic())
        time.sleep(max(0, self.due - time.monotonic()) * self.real_time)
        return self.random.poisson(self.rest_hz * np.exp(self.tuning @ intent / PEAK_CM_S) * BIN_S)


def trial(rig: Rig, cortex: Cortex, angle: float, brain_control: bool) -> bool:
    cursor, target = np.zeros(2), TARGET_CM * np.array([np.cos(angle), np.sin(angle)])
    first, held = rig.seq, 0
    for _ in range(REST_BINS):
        rig.step(cortex.next_bin(np.zeros(2)), behavior=np.zeros(2))
    go = rig.seq
    while held < HOLD_BINS and rig.seq - go < LONGEST_BINS:
        distance = float(np.linalg.norm(target - cursor))
        speed = min(PEAK_CM_S, 2.0 * (rig.seq - go), 5.0 * distance)
        intent = (target - cursor) / max(distance, 1e-6) * speed
        prediction = rig.step(cortex.next_bin(intent))
        if prediction.status in (Status.SILENT, Status.REJECTED):
            print(f"cursor stopped: {prediction.cause}")
        velocity = prediction.values if brain_control else intent
        label = intended_velocity(cursor, target, velocity, RADIUS_CM) if brain_control else intent
        rig.label(prediction.seq, label)
        cursor += velocity * BIN_S
        held = held + 1 if distance < RADIUS_CM else 0
    rig.mark_trial(first, go, rig.seq, angle, failed=held < HOLD_BINS)
    return held == HOLD_BINS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", default="tcp://127.0.0.1:5570")
    parser.add_argument("--predictions", default="tcp://127.0.0.1:5571")
    parser.add_argument("--http", default="127.0.0.1:5572")
    parser.add_argument("--fast", action="store_true", help="run in lockstep instead of real time")
    args = parser.parse_args()
    cortex, angles = Cortex(not args.fast), np.arange(16) * 3 % 8 * np.pi / 4
    max_age = 10 if args.fast else 0.1
    with Rig(args.inputs, args.predictions, args.http, layout="example", max_age=max_age) as rig:
        rig.wait_until_ready()
        for block in ("watching", "brain control", "after ReFIT"):
            if block != "watching":
                rig.calibrate(last_trials=len(angles))
            began = rig.seq
            hits = sum(trial(rig, cortex, angle, block != "watching") for angle in angles)
            seconds = (rig.seq - began) * BIN_S / len(angles)
            print(f"{block}: {hits} of {len(angles)} targets, {seconds:.2f} s a trial")


if __name__ == "__main__":
    main()
