"""One step of the engine, and training, beside the general runtimes on the same weights."""

import contextlib
import io
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import Bench, heading, pair, percentiles, ratios, row
from network import ClassifierStep, Step, Trainee, load
from runtimes import Floats, Stepper, onnx_runtime, open_vino

PACED_FRAMES = 560
#: The peers start with full caches of zeros, which have washed out by this frame.
WASHED_OUT = 100
#: Title, units, whether of the paper preset, and the job of ours.rs, whose first number is the frames.
CASES: list[tuple[str, int, bool, tuple[Any, ...]]] = [
    ("`paper`, 96 units", 96, True, ("step", 3000, PACED_FRAMES)),
    ("`paper`, 1,024 units", 1024, True, ("step", 1000, 0)),
    ("`paper`, 96 units, every pattern new", 96, True, ("step", 1000, 0, "--novel")),
    ("Bundled, 96 units", 96, False, ("step", 5000, PACED_FRAMES)),
    ("Bundled, 16 units", 16, False, ("step", 3000, 0)),
    ("Bundled, 4,096 units", 4096, False, ("step", 1000, 0)),
    ("Bundled, 96 units, every pattern new", 96, False, ("step", 3000, 0, "--novel")),
    ("Classifier, 96 channels, 16 bins", 96, False, ("classify", 3000, 50)),
    ("Classifier, 96 channels, 40 bins", 96, False, ("classify", 3000, 20)),
]


def export(folder: Path, units: int) -> tuple[Step | ClassifierStep, Path]:
    """The step that ours.rs last timed, as a PyTorch module and as an ONNX file."""
    case, path = load(folder / "case.safetensors"), folder / "step.onnx"
    module = (ClassifierStep if "positions" in case else Step)(folder / "model.safetensors", case).eval()
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (torch.zeros(1, units), *module.state), path, dynamo=False)
    return module, path


def eager(module: Step | ClassifierStep) -> Stepper:
    state = module.state

    @torch.inference_mode()
    def step(counts: Floats) -> Floats:
        outputs, *state[:] = module(torch.from_numpy(counts), *state)
        return np.asarray(outputs)

    return step


def timed(step: Stepper, frames: Floats, pause_s: float = 0) -> tuple[tuple[float, float], Floats]:
    took, outputs = [], []
    for frame in frames:
        if pause_s:
            time.sleep(pause_s)
        start = time.perf_counter()
        outputs.append(step(frame))
        took.append(1e6 * (time.perf_counter() - start))
    return percentiles(took), np.concatenate(outputs)


def steps(bench: Bench) -> None:
    torch.set_num_threads(1)
    names = ("PyTorch", "ONNX Runtime", "OpenVINO f32", "OpenVINO bf16")
    heading("One step, p50 / p99 in µs", "Case", "spikeline", *names, "Best peer ÷ spikeline")
    for title, units, paper, job in CASES:
        ours, frames = bench.ours(units, paper, *job), job[1]
        case, (module, path) = load(bench.folder / "case.safetensors"), export(bench.folder, units)
        counts, expected = (
            case["counts"].view(frames, 1, units).numpy(),
            case["outputs"].view(frames, -1).numpy(),
        )
        peers = [eager(module), onnx_runtime(path), open_vino(path, "f32"), open_vino(path, "bf16")]
        for name, peer, tolerance in zip(names, peers, (0.05, 0.05, 0.05, 0.1), strict=True):
            outputs = timed(peer, counts[: 2 * WASHED_OUT])[1]
            error = np.linalg.norm((outputs - expected[: len(outputs)])[WASHED_OUT:])
            if not error <= tolerance * np.linalg.norm(expected[WASHED_OUT : len(outputs)]):
                raise SystemExit(f"{name} does not give the engine's output: off by {error}")

        series = {kind: percentiles(took) for kind, took in ours["microseconds"].items() if took}
        rounds = [({"": ours["widest"], ", AVX2": "avx2"}, counts, 0.0)]
        if "warmed" in series:
            rounds.append(({", 50 Hz": "warmed", ", 50 Hz, not warmed": "cold"}, counts[:PACED_FRAMES], 0.02))
        for kinds, fed, pause_s in rounds:
            theirs = [timed(peer, fed, pause_s)[0] for peer in peers]
            best = (min(p50 for p50, _ in theirs), min(p99 for _, p99 in theirs))
            for at, (suffix, kind) in enumerate(item for item in kinds.items() if item[1] in series):
                cells = [pair(peer) if at == 0 else "" for peer in theirs]
                row(title + suffix, pair(series[kind]), *cells, ratios(best, series[kind]))


def training(bench: Bench) -> None:
    torch.set_num_threads(2)
    heading("Training on two threads, windows a second", "Preset", "spikeline", "PyTorch", "Ratio")
    for paper, count in ((False, 100), (True, 6)):
        ours = bench.ours(96, paper, "train", count)
        draws = [load(bench.folder / f"draw-{at}.safetensors") for at in range(ours["draws"])]
        trainee = Trainee(bench.folder / "model.safetensors")
        optimiser = torch.optim.AdamW(trainee.parameters(), 1e-4, fused=True)
        ends = []
        for step in range(count + 1):
            loss = trainee(draws, ours["windows"])
            if step == 0 and not abs(loss.item() / ours["first_loss"] - 1) < 1e-3:
                raise SystemExit(f"PyTorch's loss is {loss.item()}, and spikeline's {ours['first_loss']}")
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trainee.parameters(), 1.0)
            optimiser.step()
            ends.append(time.perf_counter())
        rate, theirs = ours["windows_per_second"], count * len(draws) * ours["windows"] / (ends[-1] - ends[0])
        row("`paper`" if paper else "`small`", f"{rate:,.0f}", f"{theirs:,.0f}", f"{rate / theirs:.2f}×")
