"""The daemon as libzmq sees it: CURVE, heartbeats and a publisher. The program is $SPIKELINE."""

import json
import os
import subprocess
import time

import pytest
import tomllib
import zmq

SPIKELINE = os.environ.get("SPIKELINE", "target/release/spikeline")
IDLE = b"\x18\x05"


def frame(seq):
    return bytes([0x0A, 7, 0x08, seq, 0x1A, 3, 1, 2, 3])


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*flags):
        anywhere = [
            "--inputs",
            "tcp://127.0.0.1:0",
            "--predictions",
            "tcp://127.0.0.1:0",
            "--http",
            "127.0.0.1:0",
        ]
        command = [SPIKELINE, "serve", "--json", "--state-dir", tmp_path / "state", *anywhere, *flags]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return json.loads(started[-1].stdout.readline())

    yield start
    for daemon in started:
        daemon.kill()
        daemon.communicate()


@pytest.fixture
def keys(tmp_path):
    subprocess.run([SPIKELINE, "keygen", tmp_path], check=True, capture_output=True)
    keys = tomllib.loads((tmp_path / "client.toml").read_text())
    return {
        "curve_publickey": keys["public_key"].encode(),
        "curve_secretkey": keys["secret_key"].encode(),
        "curve_serverkey": keys["server_public_key"].encode(),
    }


def socket(context, kind, options):
    made = context.socket(kind)
    for name, value in {"rcvtimeo": 30_000, "linger": 0, **options}.items():
        setattr(made, name, value)
    return made


def rig(context, endpoints, **options):
    push, sub = socket(context, zmq.PUSH, options), socket(context, zmq.SUB, options)
    sub.subscribe(b"")
    push.connect(endpoints["inputs"])
    sub.connect(endpoints["predictions"])
    return push, sub


def answer(sub):
    deadline = time.monotonic() + 30
    while IDLE in (message := sub.recv())[:4]:
        assert time.monotonic() < deadline
    return message[1]


def test_curve_admits_only_the_listed_keys(context, serve, keys, tmp_path):
    endpoints = serve("--keys", tmp_path / "daemon.toml")
    public, secret = zmq.curve_keypair()
    strangers = [
        rig(context, endpoints),
        rig(context, endpoints, **keys | {"curve_publickey": public, "curve_secretkey": secret}),
    ]
    push, sub = rig(context, endpoints, **keys)
    for intruder, _ in strangers:
        if intruder.poll(0, zmq.POLLOUT):
            intruder.send(frame(99), zmq.DONTWAIT)
    for _ in range(10):
        assert sub.recv().startswith(IDLE)
    push.send(frame(7))
    assert answer(sub) == 7
    assert not any(eavesdropper.poll(0) for _, eavesdropper in strangers)


@pytest.mark.parametrize("encrypted", [False, True])
def test_peers_that_send_heartbeats_stay_connected(context, serve, keys, tmp_path, encrypted):
    endpoints = serve("--keys", tmp_path / "daemon.toml") if encrypted else serve()
    push, sub = rig(context, endpoints, heartbeat_ivl=20, heartbeat_timeout=1500, **keys if encrypted else {})
    monitors = [peer.get_monitor_socket(zmq.EVENT_DISCONNECTED) for peer in (push, sub)]
    for seq in range(1, 26):
        assert IDLE in sub.recv()[:4]
        push.send(frame(seq))
        assert answer(sub) == seq
        sub.recv()
    assert not any(monitor.poll(0) for monitor in monitors)


def test_a_publisher_with_the_client_keys_is_heard(context, serve, keys, tmp_path):
    publisher = socket(context, zmq.XPUB, keys)
    port = publisher.bind_to_random_port("tcp://127.0.0.1")
    endpoints = serve("--keys", tmp_path / "daemon.toml", "--subscribe", f"tcp://127.0.0.1:{port}")
    _, sub = rig(context, endpoints, **keys)
    assert publisher.recv() == b"\x01" and sub.recv().startswith(IDLE)
    publisher.send(frame(3))
    assert answer(sub) == 3
