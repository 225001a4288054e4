"""What the daemon says about one bin."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from . import wire_pb2 as wire


class Status(IntEnum):
    SILENT = -1
    """Never sent by the daemon: nothing fresh has come from it."""
    UNKNOWN = wire.STATUS_UNSPECIFIED
    OK = wire.STATUS_OK
    DEGRADED = wire.STATUS_DEGRADED
    UNCALIBRATED = wire.STATUS_UNCALIBRATED
    REJECTED = wire.STATUS_REJECTED
    IDLE = wire.STATUS_IDLE
    PAUSED = wire.STATUS_PAUSED
    STALE = wire.STATUS_STALE

    @classmethod
    def _missing_(cls, value: object) -> "Status":
        return cls.UNKNOWN

    @property
    def moves(self) -> bool:
        return self in (Status.OK, Status.DEGRADED)


@dataclass(frozen=True, eq=False)
class Prediction:
    """`values` is all zeros unless `moves`, so a rig can apply it without looking."""

    status: Status
    values: NDArray[np.float32]
    cause: str = ""
    seq: int = 0
    stream_id: int = 0
    calibration_id: int = 0
    decode_ns: int = 0
    direction_probabilities: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))

    @property
    def moves(self) -> bool:
        return self.status.moves

    @property
    def direction(self) -> float | None:
        """The likeliest direction, in radians counter-clockwise from +x."""
        probabilities = self.direction_probabilities
        return 2 * np.pi * int(probabilities.argmax()) / len(probabilities) if len(probabilities) else None

    @classmethod
    def from_wire(cls, message: wire.Prediction) -> "Prediction":
        status = Status(message.status)
        return cls(
            status,
            np.array(message.values if status.moves else [0] * len(message.values), np.float32),
            message.cause,
            message.seq,
            message.stream_id,
            message.calibration_id,
            message.decode_ns,
            np.array(message.direction_probabilities if status.moves else [], np.float32),
        )
