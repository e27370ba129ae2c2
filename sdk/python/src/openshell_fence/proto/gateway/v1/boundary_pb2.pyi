from google.protobuf import timestamp_pb2 as _timestamp_pb2
from openshell_fence.proto.prover.v1 import boundary_pb2 as _boundary_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CheckBoundaryRequest(_message.Message):
    __slots__ = ("parent", "candidate", "boundary", "profiles")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    BOUNDARY_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    parent: str
    candidate: str
    boundary: str
    profiles: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, parent: _Optional[str] = ..., candidate: _Optional[str] = ..., boundary: _Optional[str] = ..., profiles: _Optional[_Iterable[str]] = ...) -> None: ...

class Boundary(_message.Message):
    __slots__ = ("scope", "policy", "hash", "author", "update_time")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    UPDATE_TIME_FIELD_NUMBER: _ClassVar[int]
    scope: str
    policy: str
    hash: str
    author: str
    update_time: _timestamp_pb2.Timestamp
    def __init__(self, scope: _Optional[str] = ..., policy: _Optional[str] = ..., hash: _Optional[str] = ..., author: _Optional[str] = ..., update_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class BoundaryStatus(_message.Message):
    __slots__ = ("boundary", "gateway_boundary", "outside", "outside_count", "warnings")
    BOUNDARY_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_BOUNDARY_FIELD_NUMBER: _ClassVar[int]
    OUTSIDE_FIELD_NUMBER: _ClassVar[int]
    OUTSIDE_COUNT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    boundary: Boundary
    gateway_boundary: Boundary
    outside: _containers.RepeatedCompositeFieldContainer[OutsideSandbox]
    outside_count: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, boundary: _Optional[_Union[Boundary, _Mapping]] = ..., gateway_boundary: _Optional[_Union[Boundary, _Mapping]] = ..., outside: _Optional[_Iterable[_Union[OutsideSandbox, _Mapping]]] = ..., outside_count: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class OutsideSandbox(_message.Message):
    __slots__ = ("sandbox", "reason", "traffic_stopped")
    SANDBOX_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TRAFFIC_STOPPED_FIELD_NUMBER: _ClassVar[int]
    sandbox: str
    reason: str
    traffic_stopped: bool
    def __init__(self, sandbox: _Optional[str] = ..., reason: _Optional[str] = ..., traffic_stopped: bool = ...) -> None: ...

class SetBoundaryRequest(_message.Message):
    __slots__ = ("scope", "policy")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    scope: str
    policy: str
    def __init__(self, scope: _Optional[str] = ..., policy: _Optional[str] = ...) -> None: ...

class GetBoundaryRequest(_message.Message):
    __slots__ = ("scope",)
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    scope: str
    def __init__(self, scope: _Optional[str] = ...) -> None: ...

class DeleteBoundaryRequest(_message.Message):
    __slots__ = ("scope",)
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    scope: str
    def __init__(self, scope: _Optional[str] = ...) -> None: ...

class DeleteBoundaryResponse(_message.Message):
    __slots__ = ("deleted", "warnings")
    DELETED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, deleted: bool = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...
