from google.protobuf import timestamp_pb2 as _timestamp_pb2
from openshell_fence.proto.audit.v1 import event_pb2 as _event_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AppendEventsRequest(_message.Message):
    __slots__ = ("deliveries",)
    DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    deliveries: _containers.RepeatedCompositeFieldContainer[Delivery]
    def __init__(self, deliveries: _Optional[_Iterable[_Union[Delivery, _Mapping]]] = ...) -> None: ...

class Delivery(_message.Message):
    __slots__ = ("origin", "events", "sender_gone", "sender_unconfirmed")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    SENDER_GONE_FIELD_NUMBER: _ClassVar[int]
    SENDER_UNCONFIRMED_FIELD_NUMBER: _ClassVar[int]
    origin: _event_pb2.Origin
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.Event]
    sender_gone: bool
    sender_unconfirmed: bool
    def __init__(self, origin: _Optional[_Union[_event_pb2.Origin, _Mapping]] = ..., events: _Optional[_Iterable[_Union[_event_pb2.Event, _Mapping]]] = ..., sender_gone: bool = ..., sender_unconfirmed: bool = ...) -> None: ...

class AppendEventsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReadEventsRequest(_message.Message):
    __slots__ = ("workspace", "sandbox", "query", "latest")
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    SANDBOX_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    LATEST_FIELD_NUMBER: _ClassVar[int]
    workspace: str
    sandbox: str
    query: _event_pb2.Query
    latest: bool
    def __init__(self, workspace: _Optional[str] = ..., sandbox: _Optional[str] = ..., query: _Optional[_Union[_event_pb2.Query, _Mapping]] = ..., latest: bool = ...) -> None: ...

class VerifyTrailRequest(_message.Message):
    __slots__ = ("checkpoints",)
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, checkpoints: _Optional[_Iterable[str]] = ...) -> None: ...

class Verification(_message.Message):
    __slots__ = ("first_break", "verified", "trimmed", "checkpoints_matched", "checkpoints_trimmed")
    FIRST_BREAK_FIELD_NUMBER: _ClassVar[int]
    VERIFIED_FIELD_NUMBER: _ClassVar[int]
    TRIMMED_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_MATCHED_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_TRIMMED_FIELD_NUMBER: _ClassVar[int]
    first_break: Break
    verified: int
    trimmed: int
    checkpoints_matched: int
    checkpoints_trimmed: int
    def __init__(self, first_break: _Optional[_Union[Break, _Mapping]] = ..., verified: _Optional[int] = ..., trimmed: _Optional[int] = ..., checkpoints_matched: _Optional[int] = ..., checkpoints_trimmed: _Optional[int] = ...) -> None: ...

class Break(_message.Message):
    __slots__ = ("position", "kind", "message")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    position: int
    kind: str
    message: str
    def __init__(self, position: _Optional[int] = ..., kind: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class CreateCheckpointRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetTrailStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class TrailStatus(_message.Message):
    __slots__ = ("last_position", "bytes", "public_key", "sinks", "store_error", "store", "settings_file")
    LAST_POSITION_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    SINKS_FIELD_NUMBER: _ClassVar[int]
    STORE_ERROR_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FILE_FIELD_NUMBER: _ClassVar[int]
    last_position: int
    bytes: int
    public_key: str
    sinks: _containers.RepeatedCompositeFieldContainer[SinkStatus]
    store_error: str
    store: str
    settings_file: str
    def __init__(self, last_position: _Optional[int] = ..., bytes: _Optional[int] = ..., public_key: _Optional[str] = ..., sinks: _Optional[_Iterable[_Union[SinkStatus, _Mapping]]] = ..., store_error: _Optional[str] = ..., store: _Optional[str] = ..., settings_file: _Optional[str] = ...) -> None: ...

class SinkStatus(_message.Message):
    __slots__ = ("name", "type", "position", "error", "failing_since", "rejection")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FAILING_SINCE_FIELD_NUMBER: _ClassVar[int]
    REJECTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    position: int
    error: str
    failing_since: _timestamp_pb2.Timestamp
    rejection: str
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., position: _Optional[int] = ..., error: _Optional[str] = ..., failing_since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., rejection: _Optional[str] = ...) -> None: ...
