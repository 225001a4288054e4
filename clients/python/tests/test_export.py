"""`spikeline export`, read by the tools that labs use."""

import json

import numpy as np
from conftest import run
from nwbinspector import Importance, inspect_nwbfile
from pynwb import NWBHDF5IO, validate


def test_a_session_is_exported_whole(daemon, subject, tmp_path):
    rig = daemon.connect(layout="array")
    sent = subject.trials(rig)
    calibration = rig.calibrate()
    rig.seq += 100
    sent += subject.trials(rig, 2)
    rig.step(np.full(32, 1000))
    rig.bin_ms = 30
    rig.step([7, 8])
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    [recording], out = daemon.state.rglob("*.mcap"), tmp_path / "session.nwb"
    assert run("export", recording, "--out", out).returncode == 0

    assert validate(path=out) == []
    assert list(inspect_nwbfile(out, importance_threshold=Importance.CRITICAL)) == []
    counts, labels, answers = zip(*sent, strict=True)
    with NWBHDF5IO(out) as io:
        file = io.read()
        binned, decoder = file.acquisition["binned_spikes"], file.processing["spikeline"]
        assert np.array_equal(binned.data, [*counts, np.full(32, 255)])
        assert np.flatnonzero(np.diff(binned.timestamps) > 0.03).tolist() == [639]
        assert np.array_equal(file.processing["behavior"]["labels"].data[:-1], np.float32(labels))
        assert np.isnan(decoder["predictions"].data[:640]).all()
        assert np.array_equal(
            decoder["predictions"].data[640:-1], [answer.values for answer in answers[640:]]
        )
        assert file.trials["go_cue_time"][:].tolist() == binned.timestamps[5:720:40].tolist()
        frames = decoder["frames"].to_dataframe()
        assert frames["seq"][:-2].tolist() == [answer.seq for answer in answers]
        assert frames["calibration_id"][640] == calibration["id"]
        assert np.array_equal(frames["direction_probabilities"][650], answers[650].direction_probabilities)
        assert [list(row) for row in frames["counts"][-3:]] == [[], [1000] * 32, [7, 8]]
        assert frames.iloc[-1][["status", "bin"]].tolist() == ["REJECTED", -1]
        assert (len(decoder["labels"]), len(decoder["trial_marks"])) == (720, 18)
        assert any("cross_validated_r2" in change for change in decoder["changes"]["change"][:])

    facts = [json.loads(run("inspect", path, "--json").stdout) for path in (recording, out)]
    assert [[file[name] for name in ("bins", "runs", "trials")] for file in facts] == [[721, 2, 18]] * 2


def test_a_stored_calibration_is_described(daemon, rig):
    [stored] = daemon.state.glob("calibrations/*.json")
    facts = json.loads(run("inspect", stored, "--json").stdout)
    assert [facts[name] for name in ("format", "units", "trials")] == ["calibration", 32, 16]
