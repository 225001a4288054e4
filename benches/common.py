"""What the benchmarks share: running spikeline's side, and printing tables."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

BIN_S = 0.02
#: Timings dropped from the start of each series.
SETTLING = 60


@dataclass
class Session:
    path: Path
    counts: NDArray[np.uint8]
    behavior: NDArray[np.float32]
    #: First bin, go cue, end and direction.
    trials: NDArray[np.float64]


@dataclass
class Bench:
    folder: Path
    recordings: list[Path]

    def ours(self, units: int, paper: bool, *job: object) -> Any:
        """Runs a job of ours.rs."""
        words = [
            os.environ["SPIKELINE_BENCH"],
            "--folder",
            self.folder,
            "--units",
            units,
            *["--paper"] * paper,
        ]
        words += [word for path in self.recordings for word in ("--recording", path)]
        return json.loads(subprocess.check_output([str(word) for word in (*words, *job)]))

    def session(self, units: int, trials: int) -> Session:
        """A simulated session in bins of 20 ms."""
        path = self.folder / "session.npz"
        path.unlink(missing_ok=True)
        spikeline("simulate", path, "--seed", 4, "--units", units, "--trials", trials)
        with np.load(path) as arrays:
            edges = [np.rint(arrays[f"trial_{edge}_time"] / BIN_S) for edge in ("start", "go_cue", "stop")]
            return Session(
                path, arrays["counts"], arrays["behavior"], np.stack([*edges, arrays["trial_target_dir"]], 1)
            )


def spikeline(*words: object) -> None:
    subprocess.run([os.environ["SPIKELINE"], *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def percentiles(microseconds: ArrayLike) -> tuple[float, float]:
    p50, p99 = np.percentile(np.asarray(microseconds)[SETTLING:], (50, 99))
    return float(p50), float(p99)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def pair(values: tuple[float, float]) -> str:
    return " / ".join(f"{value:.1f}" if value < 100 else f"{value:,.0f}" for value in values)


def ratios(above: tuple[float, float], below: tuple[float, float]) -> str:
    return " / ".join(f"{a / b:.2f}×" for a, b in zip(above, below, strict=True))
