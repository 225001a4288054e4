"""The daemon's ZeroMQ side: `Rig` sends the frames, and `Task` follows frames that another program sends."""

import math
import secrets
import time
from typing import Any, TypeVar

import numpy as np
import zmq
from numpy.typing import ArrayLike

from . import wire_pb2 as wire
from .control import HTTP, Control
from .keys import Keys
from .prediction import Prediction, Status

INPUTS = "tcp://127.0.0.1:5570"
PREDICTIONS = "tcp://127.0.0.1:5571"
# The daemon says that it is idle every 100 ms.
_IDLE_LIFE = 0.3
_Self = TypeVar("_Self", bound="Task")


class Task:
    """Reads predictions, and sends labels and trials. Use it from one thread.

    No prediction older than `max_age` seconds is ever returned.
    """

    _conflate = True

    def __init__(
        self,
        inputs: str = INPUTS,
        predictions: str = PREDICTIONS,
        http: str = HTTP,
        *,
        keys: Keys | None = None,
        max_age: float = 0.1,
    ) -> None:
        self.control = Control(http, keys.token if keys else None)
        self.max_age = max_age
        self.stream_id = 0
        self.dropped = 0
        """Messages that were not sent because the daemon was away."""
        self._newest = Prediction(Status.SILENT, np.zeros(2, np.float32))
        # Lower bounds, on `time.perf_counter`, for when the newest and the next unread message were made.
        self._newest_since = self._unread_since = -math.inf
        self._last_trial: wire.Trial | None = None
        self._context = zmq.Context()
        self._push, self._sub = self._context.socket(zmq.PUSH), self._context.socket(zmq.SUB)
        # Or frames would queue while the daemon is down, and reach it later as if they were new.
        self._push.immediate = True
        self._sub.conflate = self._conflate
        self._sub.subscribe(b"")
        for socket, address in ((self._push, inputs), (self._sub, predictions)):
            socket.heartbeat_ivl, socket.heartbeat_timeout, socket.linger = 1000, 5000, 1000
            if keys:
                keys.apply(socket)
            socket.connect(address)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._context.destroy()

    def wait_until_ready(self, timeout: float = 10.0) -> None:
        """Returns once both sockets reach the daemon, or raises `TimeoutError`."""
        deadline = time.perf_counter() + timeout
        self._receive(0)
        while not (self._receive(10) and self._push.poll(0, zmq.POLLOUT)):
            if time.perf_counter() > deadline:
                raise TimeoutError(f"no daemon answered in {timeout} s; check its addresses and keys")

    def latest(self) -> Prediction:
        """The newest prediction, or a `SILENT` one with zeros if none is fresh.

        It returns at once if called at least every `max_age`. After a longer break, what is waiting may be
        of any age, so it waits briefly for the next.
        """
        now = time.perf_counter()
        away = now - self._unread_since > self.max_age
        deadline = now + _IDLE_LIFE * away
        self._receive(0)
        while not self._is_fresh() and time.perf_counter() < deadline:
            self._receive(5)
        return self._newest if self._is_fresh() else self._silence(self._newest.seq)

    def label(self, seq: int, behavior: ArrayLike) -> bool:
        """Says what the subject did or meant in a bin. False if the daemon is away."""
        values = np.asarray(behavior, np.float32).ravel().tolist()
        return self._send(
            wire.Input(behavior=wire.Behavior(seq=seq, values=values, stream_id=self.stream_id))
        )

    def mark_trial(
        self, first: int, go: int, end: int, direction: float | None = None, *, failed: bool = False
    ) -> bool:
        """Marks bins `first` up to, not including, `end`, with `direction` in radians. False if not sent."""
        if not (first <= go <= end and first < end and math.isfinite(direction or 0)):
            raise ValueError("a trial needs first <= go <= end, at least one bin, and a finite direction")
        trial = wire.Trial(
            first_seq=first,
            go_seq=go,
            end_seq=end,
            direction_rad=direction,
            stream_id=self.stream_id,
            failed=failed,
        )
        sent = self._send(wire.Input(trial=trial))
        self._last_trial = trial if sent else self._last_trial
        return sent

    def calibrate(self, last_trials: int | None = None, **options: object) -> Any:
        """`Control.calibrate`, once the daemon has the trials that were marked here."""
        # Trials travel by another connection, which the request could overtake.
        trial, self._last_trial, deadline = self._last_trial, None, time.perf_counter() + 5
        while trial and not any(known["end_seq"] == trial.end_seq for known in self.control.trials()):
            if time.perf_counter() > deadline:
                raise TimeoutError("the daemon did not keep the last trial; its status says why")
            time.sleep(0.005)
        return self.control.calibrate(last_trials, **options)

    def _send(self, message: wire.Input) -> bool:
        try:
            self._push.send(message.SerializeToString(), zmq.DONTWAIT)
        except zmq.Again:
            self.dropped += 1
            return False
        return True

    def _receive(self, wait_ms: int) -> bool:
        """Reads all that is waiting, and says whether there was anything."""
        began, heard = time.perf_counter(), False
        # After a break a backlog may still be on its way up from the kernel; none of it is new.
        settle_ms = 3 if self._conflate and began - self._unread_since > self.max_age else 0
        while self._sub.poll(max(wait_ms, settle_ms)):
            self._note(wire.Prediction.FromString(self._sub.recv()))
            heard, wait_ms = True, 0
            if time.perf_counter() - began > _IDLE_LIFE:
                break
        self._unread_since = began
        return heard

    def _note(self, message: wire.Prediction) -> None:
        # A second sender's frames are rejected, and say nothing about the stream that is flowing.
        if (
            message.status != wire.STATUS_REJECTED
            or message.stream_id == self.stream_id
            or not self._is_fresh()
        ):
            self._newest, self._newest_since = Prediction.from_wire(message), self._unread_since
            if message.status != wire.STATUS_REJECTED:
                self.stream_id = message.stream_id

    def _is_fresh(self) -> bool:
        life = max(self.max_age, _IDLE_LIFE) if self._newest.status == Status.IDLE else self.max_age
        return time.perf_counter() - self._newest_since <= life

    def _silence(self, seq: int) -> Prediction:
        cause = f"nothing fresh from the daemon within {self.max_age} s"
        return Prediction(Status.SILENT, np.zeros_like(self._newest.values), cause, seq, self.stream_id)


class Rig(Task):
    """A `Task` that also sends the frames, and heeds only the answers to its own."""

    # Each answer echoes this process's clock, which tells its age, so none need be thrown away unread.
    _conflate = False

    def __init__(
        self,
        inputs: str = INPUTS,
        predictions: str = PREDICTIONS,
        http: str = HTTP,
        *,
        layout: str = "",
        bin_ms: float = 20,
        keys: Keys | None = None,
        max_age: float = 0.1,
    ) -> None:
        super().__init__(inputs, predictions, http, keys=keys, max_age=max_age)
        self.layout, self.bin_ms = layout, bin_ms
        self.stream_id = secrets.randbits(48) + 1
        self.seq = 1
        """The next frame's number. Add to it for bins that were lost."""

    def send(self, counts: ArrayLike, behavior: ArrayLike | None = None) -> int:
        """Sends one bin's spike counts, and its label if there is one, without waiting. Returns its `seq`."""
        given = np.asarray(counts)
        if given.ndim != 1 or not np.all((given >= 0) & (given < 2**32)) or np.any(given % 1):
            raise ValueError("counts must be one whole, non-negative number for each unit")
        seq, self.seq = self.seq, self.seq + 1
        frame = wire.Frame(
            seq=seq,
            time_ns=time.perf_counter_ns(),
            counts=given.astype(np.uint32).tolist(),
            stream_id=self.stream_id,
            layout=self.layout,
            bin_us=round(self.bin_ms * 1000),
        )
        self._send(wire.Input(frame=frame))
        if behavior is not None:
            self.label(seq, behavior)
        # Keeps the answers from piling up if they are never asked for.
        self._receive(0)
        return seq

    def step(self, counts: ArrayLike, behavior: ArrayLike | None = None) -> Prediction:
        """Sends one bin and returns its prediction, or a `SILENT` one after `max_age` at most."""
        dropped, deadline = self.dropped, time.perf_counter() + self.max_age
        seq = self.send(counts, behavior)
        while self._newest.seq != seq and self.dropped == dropped and time.perf_counter() < deadline:
            self._receive(5)
        return self._newest if self._newest.seq == seq and self._is_fresh() else self._silence(seq)

    def _note(self, message: wire.Prediction) -> None:
        if message.stream_id == self.stream_id:
            since = self._unread_since if message.status == wire.STATUS_IDLE else message.time_ns / 1e9
            self._newest, self._newest_since = Prediction.from_wire(message), since
