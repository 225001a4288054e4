"""Runs spikeline and its peers in turn, and prints the ratios. Start it with benches/run."""

import argparse
import tempfile
from pathlib import Path

import daemon
import paths
import step
from common import Bench

PARTS = {
    "step": step.steps,
    "training": step.training,
    "round-trip": daemon.round_trips,
    "footprint": daemon.footprint,
    "paths": paths.paths,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    parser.add_argument(
        "recordings", nargs="*", type=Path, help="NWB files of spike times; else counts are simulated"
    )
    parser.add_argument("--only", choices=PARTS, action="append")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in args.only or PARTS:
            PARTS[part](Bench(Path(folder), args.recordings))
