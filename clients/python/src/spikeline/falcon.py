"""Lets FALCON's evaluator score spikeline on M1, M2 and H1. Needs the `falcon` extra."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from falcon_challenge.config import FalconConfig, FalconTask
from falcon_challenge.interface import BCIDecoder
from numpy.typing import NDArray

from .control import Control, DaemonError
from .peers import Rig

_BEHAVIOR = {
    FalconTask.m1: "preprocessed_emg",
    FalconTask.m2: "finger_vel",
    FalconTask.h1: "OpenLoopKinematicsVelocity",
}
# Free ports, and neither a recording nor spinning: these frames come from a file, at no steady pace.
_CONFIG = """
inputs = "tcp://127.0.0.1:*"
predictions = "tcp://127.0.0.1:*"
http = "127.0.0.1:0"
state_dir = "state"
recording.enabled = false
realtime.spin_percent = 0
"""
# Seconds. Nothing moves here, so a slow answer is as good as a quick one.
_PATIENCE = 120


class SpikelineDecoder(BCIDecoder):
    """Decodes each file of a batch in a daemon of its own, calibrated on that session's calibration file.

    `model` is a file from `spikeline train`. `program` defaults to `$SPIKELINE`, then to `spikeline`.
    Use it in a `with` block, or call `close`, to stop the daemons.
    """

    def __init__(
        self,
        task_config: FalconConfig,
        calibration_files: Iterable[str | Path],
        *,
        model: str | Path | None = None,
        batch_size: int = 1,
        program: str | Path | None = None,
    ) -> None:
        super().__init__(task_config, batch_size)
        if task_config.task not in _BEHAVIOR:
            raise ValueError(f"spikeline decodes M1, M2 and H1, not {task_config.task.name.upper()}")
        self._files: dict[str, Path] = {}
        for file in map(Path, calibration_files):
            session = task_config.hash_dataset(file)
            if self._files.setdefault(session, file) != file:
                raise ValueError(
                    f"session {session} has two calibration files: {self._files[session]}, {file}"
                )
        self._serve = [program or os.environ.get("SPIKELINE", "spikeline"), "serve", "--json"]
        self._serve += ["--model", model] if model else []
        self._rigs: list[Rig] = []
        self._running = ExitStack()
        self.reports: dict[str, Any] = {}
        """The daemon's report on each session's calibration."""

    def __enter__(self) -> "SpikelineDecoder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rigs = []
        self._running.close()

    def reset(self, dataset_tags: Sequence[str | Path] = ()) -> None:
        """Starts afresh on a batch of files. Only their names are read, to tell their sessions."""
        self.close()
        sessions = [self._task_config.hash_dataset(Path(tag)) for tag in dataset_tags]
        if missing := [session for session in sessions if session not in self._files]:
            raise ValueError(f"no calibration file is of session {', '.join(missing)}")
        with ExitStack() as started:
            self._rigs = [self._start(session, started) for session in sessions]
            self._running = started.pop_all()

    def predict(self, neural_observations: NDArray[Any]) -> NDArray[np.float32]:
        """One bin of each file: `[files, channels]` counts to `[files, outputs]` values."""
        if len(neural_observations) != len(self._rigs):
            raise ValueError(
                f"{len(neural_observations)} rows of counts for {len(self._rigs)} files at reset"
            )
        predictions = [rig.step(counts) for rig, counts in zip(self._rigs, neural_observations, strict=True)]
        for rig, prediction in zip(self._rigs, predictions, strict=True):
            # Its zeros would be scored as if they had been decoded.
            if not prediction.moves:
                raise RuntimeError(f"session {rig.layout} is {prediction.status.name}: {prediction.cause}")
        return np.stack([prediction.values for prediction in predictions])

    def on_done(self, dones: NDArray[Any]) -> None:
        """Decoding runs on across trials, whose ends FALCON does not report in these tasks."""

    def _start(self, session: str, started: ExitStack) -> Rig:
        config = Path(started.enter_context(TemporaryDirectory(prefix="spikeline-")), "daemon.toml")
        config.write_text(_CONFIG)
        command, environment = [*self._serve, "--config", config], {"RUST_LOG": "error", **os.environ}
        daemon = started.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=environment))
        started.callback(daemon.kill)
        if not (line := daemon.stdout and daemon.stdout.readline()):
            raise RuntimeError("the daemon did not start; its standard error says why")
        endpoints = json.loads(line)
        file, behavior = self._files[session], _BEHAVIOR[self._task_config.task]
        try:
            control = Control(endpoints["http"], timeout=_PATIENCE)
            self.reports[session] = control.calibrate_from_file(file, behavior=behavior, layout=session)
        except DaemonError as refusal:
            raise RuntimeError(f"cannot calibrate on {file}: {refusal}") from refusal
        rig = started.enter_context(Rig(**endpoints, layout=session, max_age=_PATIENCE))
        rig.wait_until_ready(_PATIENCE)
        return rig
