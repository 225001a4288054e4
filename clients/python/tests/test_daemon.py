"""The client against the real daemon."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from conftest import PATIENCE, ROOT, run, until

from spikeline import DaemonError, Keys, Rig, Status


def test_a_rig_calibrates_and_decodes(daemon, subject):
    rig = daemon.connect()
    assert {answer.status for *_, answer in subject.trials(rig)} == {Status.UNCALIBRATED}
    calibration = rig.calibrate(last_trials=16)
    _, truth, answers = zip(*subject.trials(rig, 8), strict=True)
    assert all(answer.moves and answer.calibration_id == calibration["id"] for answer in answers)
    assert [answer.seq for answer in answers] == list(range(641, 961))
    assert np.corrcoef(np.ravel(truth), np.ravel([answer.values for answer in answers]))[0, 1] > 0.7
    assert sum(answers[0].direction_probabilities) == pytest.approx(1, abs=1e-3)


def test_a_refusal_carries_its_code(daemon, subject):
    rig = daemon.connect()
    subject.trials(rig, 1)
    with pytest.raises(DaemonError) as refusal:
        rig.calibrate()
    assert refusal.value.code == "too_few_trials"


def test_pause_and_a_wrong_bin_width_stop_the_output(rig, subject):
    rig.control.pause()
    paused = rig.step(subject.counts())
    assert (paused.status, paused.values.tolist(), paused.direction) == (Status.PAUSED, [0, 0], None)
    rig.control.resume()
    assert rig.step(subject.counts()).moves
    rig.bin_ms = 30
    rejected = rig.step(subject.counts())
    assert rejected.status == Status.REJECTED and "bin width" in rejected.cause


def test_task_software_labels_the_frames_of_another_program(daemon, subject):
    rig, task = daemon.connect(), daemon.task()
    for angle in np.arange(8) * np.pi / 4:
        first = rig.seq
        for counts, velocity in subject.reach(angle):
            seq = rig.step(counts).seq
            until(lambda seq=seq: task.latest().seq == seq)
            assert task.label(seq, velocity)
        task.mark_trial(first, first + 5, rig.seq, angle)
    calibration = task.calibrate()
    assert rig.step(subject.counts()).calibration_id == calibration["id"]


def test_a_dead_daemon_is_silence_and_a_restart_needs_no_new_rig(daemon, rig, subject):
    assert rig.step(subject.counts()).values.any()
    daemon.process.kill()
    daemon.process.wait()
    rig.max_age = 0.05
    until(lambda: rig.latest().status == Status.SILENT)
    until(lambda: rig.step(subject.counts()) and rig.dropped)
    silent = rig.step(subject.counts())
    assert (silent.status, silent.values.tolist(), silent.seq) == (Status.SILENT, [0, 0], rig.seq - 1)
    daemon.start()
    rig.wait_until_ready(PATIENCE)
    rig.max_age = PATIENCE
    assert rig.step(subject.counts()).moves
    assert daemon.control.status()["counters"]["frames"] == 1, "frames queued while the daemon was down"


def test_no_daemon_is_a_timeout(stopped):
    with Rig(stopped.inputs, stopped.predictions) as rig, pytest.raises(TimeoutError):
        rig.wait_until_ready(0.05)


def test_keys_admit_their_holder_and_nobody_else(stopped, subject, tmp_path):
    for name in ("ours", "theirs"):
        assert run("keygen", tmp_path / name).returncode == 0
    keys, other = (Keys.read(tmp_path / name / "client.toml") for name in ("ours", "theirs"))
    daemon = stopped.start("--keys", tmp_path / "ours/daemon.toml")
    rig = daemon.connect(keys=keys)
    subject.trials(rig)
    rig.calibrate()
    assert rig.step(subject.counts()).moves
    for wrong in (None, replace(other, server_public_key=keys.server_public_key)):
        with Rig(daemon.inputs, daemon.predictions, daemon.control.address, keys=wrong) as stranger:
            with pytest.raises(TimeoutError):
                stranger.wait_until_ready(0.5)
            with pytest.raises(DaemonError, match="unauthorized"):
                stranger.control.status()
    assert keys.token not in repr(keys) + repr(rig.control) and keys.secret_key not in repr(keys)
    with pytest.raises(ValueError, match=r"not a client\.toml"):
        Keys.read(tmp_path / "ours/daemon.toml")


def test_the_example_reaches_its_targets(daemon):
    command = [sys.executable, ROOT / "clients/python/examples/centre_out.py", "--fast", *daemon.flags]
    output = subprocess.check_output(command, text=True, timeout=300)
    hits = [int(count) for count in re.findall(r"(\d+) of 16 targets", output)]
    assert len(hits) == 3 and min(hits) >= 12, output


def test_the_c_subscriber_prints_what_python_reads(daemon, rig, subject, tmp_path):
    program, source = tmp_path / "subscriber", ROOT / "clients/c/subscriber.c"
    subprocess.check_call(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", source, "-lzmq", "-o", program])
    with subprocess.Popen([program, daemon.predictions], stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            until(lambda: subscriber.stdout.readline() == f"stop: status {Status.IDLE:d}\n")
            sent = {}

            def moved():
                answer = rig.step(subject.counts((10, 0)))
                sent[answer.seq] = answer.values.tolist()
                return re.match(r"move (\d+) (.*)", subscriber.stdout.readline())

            seq, values = until(moved).groups()
            assert np.float32(values.split()).tolist() == sent[int(seq)]
            daemon.process.kill()
            until(lambda: "silent" in subscriber.stdout.readline())
        finally:
            subscriber.kill()
