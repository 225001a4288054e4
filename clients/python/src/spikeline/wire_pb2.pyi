from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
STATUS_DEGRADED: Status
STATUS_IDLE: Status
STATUS_OK: Status
STATUS_PAUSED: Status
STATUS_REJECTED: Status
STATUS_STALE: Status
STATUS_UNCALIBRATED: Status
STATUS_UNSPECIFIED: Status

class Behavior(_message.Message):
    __slots__ = ["seq", "stream_id", "values"]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    seq: int
    stream_id: int
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, seq: _Optional[int] = ..., values: _Optional[_Iterable[float]] = ..., stream_id: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ["bin_us", "counts", "layout", "seq", "stream_id", "time_ns"]
    BIN_US_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    TIME_NS_FIELD_NUMBER: _ClassVar[int]
    bin_us: int
    counts: _containers.RepeatedScalarFieldContainer[int]
    layout: str
    seq: int
    stream_id: int
    time_ns: int
    def __init__(self, seq: _Optional[int] = ..., time_ns: _Optional[int] = ..., counts: _Optional[_Iterable[int]] = ..., stream_id: _Optional[int] = ..., layout: _Optional[str] = ..., bin_us: _Optional[int] = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ["behavior", "frame", "trial"]
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    behavior: Behavior
    frame: Frame
    trial: Trial
    def __init__(self, frame: _Optional[_Union[Frame, _Mapping]] = ..., behavior: _Optional[_Union[Behavior, _Mapping]] = ..., trial: _Optional[_Union[Trial, _Mapping]] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ["calibration_id", "cause", "decode_ns", "direction_probabilities", "seq", "status", "stream_id", "time_ns", "values"]
    CALIBRATION_ID_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DECODE_NS_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    TIME_NS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    calibration_id: int
    cause: str
    decode_ns: int
    direction_probabilities: _containers.RepeatedScalarFieldContainer[float]
    seq: int
    status: Status
    stream_id: int
    time_ns: int
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, seq: _Optional[int] = ..., time_ns: _Optional[int] = ..., status: _Optional[_Union[Status, str]] = ..., values: _Optional[_Iterable[float]] = ..., direction_probabilities: _Optional[_Iterable[float]] = ..., calibration_id: _Optional[int] = ..., decode_ns: _Optional[int] = ..., stream_id: _Optional[int] = ..., cause: _Optional[str] = ...) -> None: ...

class Trial(_message.Message):
    __slots__ = ["direction_rad", "end_seq", "failed", "first_seq", "go_seq", "stream_id"]
    DIRECTION_RAD_FIELD_NUMBER: _ClassVar[int]
    END_SEQ_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    FIRST_SEQ_FIELD_NUMBER: _ClassVar[int]
    GO_SEQ_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    direction_rad: float
    end_seq: int
    failed: bool
    first_seq: int
    go_seq: int
    stream_id: int
    def __init__(self, first_seq: _Optional[int] = ..., go_seq: _Optional[int] = ..., end_seq: _Optional[int] = ..., direction_rad: _Optional[float] = ..., stream_id: _Optional[int] = ..., failed: bool = ...) -> None: ...

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
