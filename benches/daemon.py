"""The real daemon over real sockets: round trips beside two Python servers, and what it costs."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zmq
from common import BIN_S, Bench, Session, heading, pair, percentiles, ratios, row

from spikeline import wire_pb2 as wire

FRAMES = 1560
TRIALS = 32
SERVERS = [sys.executable, str(Path(__file__).with_name("servers.py"))]


def frame(seq: int, session: Session) -> bytes:
    counts = session.counts[seq % len(session.counts)].tolist()
    return bytes(wire.Input(frame=wire.Frame(seq=seq, counts=counts)).SerializeToString())


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    push: "zmq.Socket[bytes]"
    sub: "zmq.Socket[bytes]"
    url: str
    seq: int = 0

    def ask(self, message: bytes) -> tuple[int, float]:
        """The status of the answer, and the microseconds until it came."""
        while self.sub.poll(0):
            self.sub.recv()
        sent = time.perf_counter()
        self.push.send(message)
        while self.sub.poll(15_000):
            reply, took = self.sub.recv(), time.perf_counter() - sent
            status = wire.Prediction.FromString(reply).status
            if status != wire.STATUS_IDLE:
                return status, 1e6 * took
        raise SystemExit("a frame got no answer")

    def http(self, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return bytes(reply.read())

    def stream_trials(self, session: Session, count: int) -> None:
        for seq in range(int(session.trials[count - 1, 2])):
            self.ask(frame(seq, session))
            label = wire.Behavior(seq=seq, values=session.behavior[seq])
            self.push.send(wire.Input(behavior=label).SerializeToString())
        for first, go, end, angle in session.trials[:count]:
            trial = wire.Trial(first_seq=int(first), go_seq=int(go), end_seq=int(end), direction_rad=angle)
            self.push.send(wire.Input(trial=trial).SerializeToString())
        self.seq = int(end)
        self.ask(frame(self.seq, session))

    def cpu_s(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def megabytes(self, field: str) -> float:
        return (
            int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
        )


@contextmanager
def started(command: list[Any], state: str | None = None) -> Iterator[Server]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    inputs, predictions, http = (f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners)
    for listener in listeners:
        listener.close()
    with tempfile.TemporaryDirectory() as fresh, zmq.Context() as context:
        flags = ["--inputs", f"tcp://{inputs}", "--predictions", f"tcp://{predictions}", "--http", http]
        process = subprocess.Popen(
            [*command, *flags, "--state-dir", state or fresh],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        push, sub = context.socket(zmq.PUSH), context.socket(zmq.SUB)
        try:
            push.reconnect_ivl = sub.reconnect_ivl = 2
            push.connect(f"tcp://{inputs}")
            sub.connect(f"tcp://{predictions}")
            sub.subscribe(b"")
            yield Server(process, push, sub, f"http://{http}")
        finally:
            process.terminate()
            process.wait()
            context.destroy(linger=0)


@contextmanager
def calibrated(session: Session, *flags: object, state: str | None = None) -> Iterator[Server]:
    with started([os.environ["SPIKELINE"], "serve", *flags], state) as server:
        server.sub.poll(15_000)
        server.stream_trials(session, TRIALS)
        server.http("/v1/calibrations", {"last_trials": TRIALS})
        yield server


def in_turn(servers: list[Server], session: Session, frames: int = FRAMES) -> list[tuple[float, float]]:
    """Round trips at 50 Hz for each server. They share each bin, so that all meet the same noise."""
    took: list[list[float]] = [[] for _ in servers]
    due = time.monotonic()
    for _ in range(frames):
        for server, times in zip(servers, took, strict=True):
            server.seq += 1
            message, due = frame(server.seq, session), due + BIN_S / len(servers)
            time.sleep(max(0, due - time.monotonic()))
            status, microseconds = server.ask(message)
            if status not in (wire.STATUS_OK, wire.STATUS_DEGRADED):
                raise SystemExit(f"a frame was answered {wire.Status.Name(status)}")
            times.append(microseconds)
    return [percentiles(times) for times in took]


def round_trips(bench: Bench) -> None:
    from step import export

    session = bench.session(96, 100)
    bench.ours(96, False, "step", 100, 0)
    onnx = export(bench.folder, 96)[1]
    heading(
        "Round trip at 50 Hz, 96 units, p50 / p99 in µs", "Beside", "spikeline", "Peer", "Peer ÷ spikeline"
    )
    with ExitStack() as stack:
        daemon = stack.enter_context(calibrated(session))
        for name, flags in (("pyzmq echo", []), ("pyzmq and ONNX Runtime", ["--onnx", onnx])):
            with started([*SERVERS, *flags]) as peer:
                peer.sub.poll(60_000)
                ours, theirs = in_turn([daemon, peer], session)
                row(name, pair(ours), pair(theirs), ratios(theirs, ours))
        (quiet,) = in_turn([daemon], session)
        operator = subprocess.Popen([*SERVERS, "--operate", daemon.url])
        stack.callback(operator.kill)
        (busy,) = in_turn([daemon], session)
        if operator.poll() is not None:
            raise SystemExit("the operator's requests failed")
        row(
            "itself when quiet, while calibrating and being scraped",
            pair(busy),
            pair(quiet),
            ratios(quiet, busy),
        )


def footprint(bench: Bench) -> None:
    session = bench.session(192, 100)
    heading("The daemon at 192 units and 50 Hz", "Measure", "Value")
    with tempfile.TemporaryDirectory() as state:
        with calibrated(session, state=state) as daemon:
            for _ in range(round(15 * 60 / BIN_S)):
                daemon.seq += 1
                daemon.ask(frame(daemon.seq, session))
            daemon.stream_trials(session, TRIALS)
            daemon.http("/v1/calibrations", {"last_trials": TRIALS})
            cpu_s, start = daemon.cpu_s(), time.monotonic()
            in_turn([daemon], session, 500)
            row("CPU, of one core", f"{100 * (daemon.cpu_s() - cpu_s) / (time.monotonic() - start):.1f} %")
            row("Resident, with a full history", f"{daemon.megabytes('VmRSS'):.0f} MB")
            row("Resident at its peak, while recalibrating", f"{daemon.megabytes('VmHWM'):.0f} MB")
        starts = []
        for _ in range(5):
            start = time.monotonic()
            with started([os.environ["SPIKELINE"], "serve"], state) as daemon:
                while not (
                    daemon.sub.poll(2)
                    and wire.Prediction.FromString(daemon.sub.recv()).status == wire.STATUS_OK
                ):
                    if time.monotonic() - start > 15:
                        raise SystemExit("the restarted daemon did not decode")
                    daemon.seq += 1
                    daemon.push.send(frame(daemon.seq, session))
                starts.append(time.monotonic() - start)
        row("From the start to the first decoded frame", f"{1e3 * np.median(starts):.0f} ms")
