"""The client against a stand-in publisher, which can say what the daemon would not, and its pure parts."""

import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
import zmq
from conftest import PATIENCE, ROOT, until
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from spikeline import Rig, Status, Task, intended_velocity
from spikeline import wire_pb2 as wire


@contextmanager
def stand_in(kind, **options):
    with zmq.Context() as context, context.socket(zmq.PULL) as pull, context.socket(zmq.XPUB) as pub:
        pub.linger, pub.rcvtimeo = 0, PATIENCE * 1000
        with kind(
            *(f"tcp://127.0.0.1:{s.bind_to_random_port('tcp://127.0.0.1')}" for s in (pull, pub)), **options
        ) as peer:
            pub.recv()  # the subscription

            def publish(status=wire.STATUS_OK, **fields):
                fields = {"stream_id": peer.stream_id, "time_ns": time.perf_counter_ns(), **fields}
                pub.send(wire.Prediction(status=status, values=[1, 2], **fields).SerializeToString())

            yield peer, publish


def hears(peer, publish, status, **fields):
    def heard():
        peer.latest()
        publish(**fields)
        time.sleep(0.002)
        prediction = peer.latest()
        return prediction.status == status and prediction

    return until(heard)


@pytest.mark.parametrize("kind", [Rig, Task])
def test_what_waited_through_a_stall_is_never_returned(kind):
    with stand_in(kind) as (peer, publish):
        assert hears(peer, publish, Status.OK).values.tolist() == [1, 2]
        for seq in range(500):
            publish(seq=seq)
        assert peer._sub.poll(PATIENCE * 1000)
        time.sleep(5 * peer.max_age)  # the stall under test
        silent = peer.latest()
        assert (silent.status, silent.values.tolist()) == (Status.SILENT, [0, 0])
        assert hears(peer, publish, Status.OK, seq=501).seq == 501


@pytest.mark.parametrize("kind", [Rig, Task])
def test_an_unknown_status_does_not_move(kind):
    with stand_in(kind) as (peer, publish):
        prediction = hears(peer, lambda: publish(99), Status.UNKNOWN)
        assert not prediction.moves and not prediction.values.any()


def test_a_rig_heeds_neither_a_late_answer_nor_another_stream():
    with stand_in(Rig, max_age=PATIENCE) as (rig, publish):
        publish(seq=1, time_ns=max(0, time.perf_counter_ns() - 2 * PATIENCE * 10**9))
        publish(seq=2, stream_id=rig.stream_id + 1)
        assert until(lambda: (prediction := rig.latest()).seq and prediction).status == Status.SILENT
        assert rig.latest().seq == 1


def test_bad_counts_and_trials_are_refused_before_they_are_sent():
    with stand_in(Rig) as (rig, _):
        for counts in ([1, -1], [0.5], [np.nan], [[1]], [2**32]):
            with pytest.raises(ValueError, match="counts"):
                rig.send(counts)
        with pytest.raises(ValueError, match="first <= go"):
            rig.mark_trial(5, 3, 9)
        assert rig.send([1.0, 2.0]) == 1


def test_intended_velocity_keeps_the_speed_aims_at_the_target_and_rests_inside_it():
    cursors, velocities = [[0, 0], [8, -3], [7.5, 0], [8, 0]], [[3, 4], [-2, 0], [1, 1], [1, 1]]
    assert intended_velocity(cursors, [8, 0], velocities, 1).tolist() == [[5, 0], [0, 2], [0, 0], [0, 0]]
    assert intended_velocity([0, 0], [0, -1], [1, 0], 0).tolist() == [0, -1]


def test_the_generated_module_matches_the_protocol(tmp_path):
    """If not: protoc -Iproto --python_out=DIR --pyi_out=DIR proto/wire.proto, into the package."""
    subprocess.check_call(["protoc", "-Iproto", "-o", tmp_path / "set", "proto/wire.proto"], cwd=ROOT)
    file = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file[0]
    for message in file.message_type:
        for field in message.field:
            field.ClearField("json_name")
    assert file == type(file).FromString(wire.DESCRIPTOR.serialized_pb)
