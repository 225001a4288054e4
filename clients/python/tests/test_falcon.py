"""FALCON's own evaluator scores the real daemon, on simulated sessions in FALCON's layouts."""

import tempfile
from datetime import datetime, timezone

import numpy as np
import pytest
from conftest import SPIKELINE
from falcon_challenge.config import H1_NEW_TO_OLD, FalconConfig, FalconTask
from falcon_challenge.dataloaders import load_nwb
from falcon_challenge.evaluator import DATASET_HELDINOUT_MAP, FalconEvaluator
from pynwb import NWBHDF5IO, NWBFile, TimeSeries
from pynwb.behavior import BehavioralTimeSeries
from sklearn.metrics import r2_score

from spikeline.falcon import SpikelineDecoder

M1, M2, H1 = (FalconConfig(task) for task in (FalconTask.m1, FalconTask.m2, FalconTask.h1))
REACH = 50  # bins


def file_name(config, session, split):
    """As on DANDI."""
    if config is H1:
        time = next(new for new, old in H1_NEW_TO_OLD.items() if old == session)
        return f"sub-HumanPitt-held-in-{split}_ses-{time}.nwb"
    if config is M2:
        session = f"{session[5:9]}-{session[9:11]}-{session[11:]}-{session[:4]}"
    return f"sub-Monkey{'L' if config is M1 else 'N'}-held-in-{split}_ses-{session}_behavior+ecephys.nwb"


def sessions(config):
    return DATASET_HELDINOUT_MAP[config.task.name]["held_in"]


def write(folder, config, index, split, reaches):
    """Poisson units, whose tuning is drawn anew for each session."""
    random = np.random.default_rng([index, reaches])
    targets = random.normal(size=(reaches, {2: 2, 7: 7, 16: 3}[config.out_dim]))
    targets /= np.linalg.norm(targets, axis=1, keepdims=True)
    intent = np.concatenate([np.outer(np.r_[np.zeros(10), np.hanning(REACH - 10)], to) for to in targets])
    tuning = np.random.default_rng(index).normal(0, 0.7, (intent.shape[1], config.n_channels))
    counts = random.poisson(0.5 * np.exp(intent @ tuning))
    starts = 0.007 + 0.02 * np.arange(len(counts))

    file = NWBFile("simulated", split, datetime(2020, 1, 1, tzinfo=timezone.utc))
    for unit in counts.T:
        file.add_unit(spike_times=np.sort(np.repeat(starts, unit) + random.uniform(0.001, 0.019, unit.sum())))

    def add(name, data, **timing):
        file.add_acquisition(TimeSeries(name=name, data=data, unit="a.u.", **timing))

    def add_columns(container, names, data, times):
        columns = zip(names, data.T, strict=True)
        members = [TimeSeries(name=name, data=one, unit="a.u.", timestamps=times) for name, one in columns]
        file.add_acquisition(BehavioralTimeSeries(members, container))

    def add_trials(**columns):
        for name in columns:
            file.add_trial_column(name, name)
        for row, start in enumerate(starts[::REACH]):
            file.add_trial(start, start + 0.02 * REACH, **{name: of[row] for name, of in columns.items()})

    scored = np.arange(len(counts)) % REACH >= 5
    if config is M1:
        emg = np.maximum(0, 0.3 + intent @ np.random.default_rng(0).normal(0, 0.5, (3, 16)))
        # Not in the order of their names, so that the two readers must agree on the order of the outputs.
        add_columns("preprocessed_emg", [f"{'mM'[m % 2]}{m * 7 % 16}" for m in range(16)], emg, starts + 0.02)
        add("eval_mask", scored, timestamps=starts + 0.02)
        degrees = np.degrees(np.arctan2(targets[:, 1], targets[:, 0]))
        add_trials(gocue_time=starts[10::REACH], tgt_loc=degrees, result=["R"] * reaches)
    elif config is M2:
        add_columns("finger_vel", ["index", "mrs"], 0.02 * intent, starts)
        add("eval_mask", scored, timestamps=starts)
        add_trials(tgt_loc=0.5 + 0.4 * targets)
    else:
        add("OpenLoopKinematics", intent.cumsum(0), rate=0.02, offset=0.027)
        add("OpenLoopKinematicsVelocity", 0.01 * intent, rate=0.02)
        add("eval_mask", scored, rate=0.02)
        # H1 is calibrated on as few as three long trials.
        add("TrialNum", 1 + np.arange(len(counts)) * 3 // len(counts), rate=0.02)

    path = folder / config.task.name / split / file_name(config, sessions(config)[index], split)
    path.parent.mkdir(parents=True, exist_ok=True)
    with NWBHDF5IO(path, "w") as io:
        io.write(file, cache_spec=False)
    return path


def write_sessions(folder, config, count):
    """The calibration files, and files of unequal lengths to score."""
    calibration = [write(folder, config, index, "calib", 24) for index in range(count)]
    return calibration, [write(folder, config, index, "minival", 6 + index % 3) for index in range(count)]


@pytest.fixture(scope="module")
def two_sessions(tmp_path_factory):
    return write_sessions(tmp_path_factory.mktemp("falcon"), M1, 2)


@pytest.mark.parametrize("config", [M1, M2, H1], ids=["m1", "m2", "h1"])
def test_the_evaluator_scores_every_session(config, tmp_path, monkeypatch):
    calibration, _ = write_sessions(tmp_path, config, len(sessions(config)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVAL_DATA_PATH", str(tmp_path))
    evaluator = FalconEvaluator(split=config.task.name, verbose=True, dataloader_workers=0)
    # Three divides no task's files, so the last batch is short.
    with SpikelineDecoder(config, reversed(calibration), batch_size=3, program=SPIKELINE) as decoder:
        (scores,) = evaluator.evaluate(decoder, phase="minival")["submission_result"].values()
    by_session = [r2 for name, r2 in scores.items() if name.endswith(" R2")]
    assert len(by_session) >= 4 and min(by_session) > 0.5
    assert sorted(decoder.reports) == sorted(sessions(config))


def test_a_session_decodes_alike_alone_and_in_a_batch_and_only_by_its_own_calibration(two_sessions):
    calibration, files = two_sessions
    (first, truth, *_), (second, *_) = (load_nwb(file, M1.task) for file in files)
    with SpikelineDecoder(M1, calibration, batch_size=2, program=SPIKELINE) as decoder:

        def decode(tags, *counts):
            decoder.reset(tags)
            return np.stack([decoder.predict(np.stack(bins)) for bins in zip(*counts, strict=False)], 1)

        together = decode(files, first, second)
        assert np.array_equal(decode([str(files[0])], first)[0], together[0])
        assert np.array_equal(decode(files[::-1], second, first), together[::-1])
        assert r2_score(truth, decode(files[1:], first)[0]) < 0.2 < 0.5 < r2_score(truth, together[0])


def test_faults_stop_the_evaluation_and_leave_nothing_behind(two_sessions, tmp_path, monkeypatch):
    calibration, files = two_sessions
    short = write(tmp_path, M1, 1, "calib", 2)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ValueError, match="not H2"):
        SpikelineDecoder(FalconConfig(FalconTask.h2), [])
    with pytest.raises(ValueError, match="20120924 has two calibration files"):
        SpikelineDecoder(M1, calibration + files)
    with pytest.raises(ValueError, match="no calibration file is of session 20120926"):
        SpikelineDecoder(M1, calibration[:1]).reset(files)
    with pytest.raises(RuntimeError, match="did not start"):
        SpikelineDecoder(M1, calibration, model=short, program=SPIKELINE).reset(files)
    with pytest.raises(RuntimeError, match=r"cannot calibrate on .*20120926.*too_few_trials"):
        SpikelineDecoder(M1, [calibration[0], short], program=SPIKELINE).reset(files)
    with SpikelineDecoder(M1, calibration, program=SPIKELINE) as decoder:
        decoder.reset(files[:1])
        assert list(tmp_path.glob("spikeline-*"))
        with pytest.raises(ValueError, match="2 rows of counts for 1 files"):
            decoder.predict(np.ones((2, 64)))
        with pytest.raises(RuntimeError, match="20120924 is UNCALIBRATED"):
            decoder.predict(np.ones((1, 63)))
    assert not list(tmp_path.glob("spikeline-*"))
