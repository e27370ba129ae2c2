from openshell_fence.proto.prover.v1 import risk_pb2 as _risk_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CheckBoundaryRequest(_message.Message):
    __slots__ = ("candidate", "boundary", "profiles", "candidate_approved_hosts", "boundary_approved_hosts")
    CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    BOUNDARY_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_APPROVED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    BOUNDARY_APPROVED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    candidate: str
    boundary: str
    profiles: _containers.RepeatedScalarFieldContainer[str]
    candidate_approved_hosts: _containers.RepeatedScalarFieldContainer[str]
    boundary_approved_hosts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, candidate: _Optional[str] = ..., boundary: _Optional[str] = ..., profiles: _Optional[_Iterable[str]] = ..., candidate_approved_hosts: _Optional[_Iterable[str]] = ..., boundary_approved_hosts: _Optional[_Iterable[str]] = ...) -> None: ...

class BoundaryReport(_message.Message):
    __slots__ = ("result", "reason_code", "reason", "counterexample", "coverage", "assumptions")
    class Result(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RESULT_UNSPECIFIED: _ClassVar[BoundaryReport.Result]
        RESULT_WITHIN_BOUNDARY: _ClassVar[BoundaryReport.Result]
        RESULT_EXCEEDS_BOUNDARY: _ClassVar[BoundaryReport.Result]
        RESULT_ERROR: _ClassVar[BoundaryReport.Result]
        RESULT_UNSUPPORTED: _ClassVar[BoundaryReport.Result]
        RESULT_INCONCLUSIVE: _ClassVar[BoundaryReport.Result]
    RESULT_UNSPECIFIED: BoundaryReport.Result
    RESULT_WITHIN_BOUNDARY: BoundaryReport.Result
    RESULT_EXCEEDS_BOUNDARY: BoundaryReport.Result
    RESULT_ERROR: BoundaryReport.Result
    RESULT_UNSUPPORTED: BoundaryReport.Result
    RESULT_INCONCLUSIVE: BoundaryReport.Result
    RESULT_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    COUNTEREXAMPLE_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    ASSUMPTIONS_FIELD_NUMBER: _ClassVar[int]
    result: BoundaryReport.Result
    reason_code: str
    reason: str
    counterexample: Counterexample
    coverage: _containers.RepeatedScalarFieldContainer[str]
    assumptions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, result: _Optional[_Union[BoundaryReport.Result, str]] = ..., reason_code: _Optional[str] = ..., reason: _Optional[str] = ..., counterexample: _Optional[_Union[Counterexample, _Mapping]] = ..., coverage: _Optional[_Iterable[str]] = ..., assumptions: _Optional[_Iterable[str]] = ...) -> None: ...

class Counterexample(_message.Message):
    __slots__ = ("filesystem", "process", "landlock", "network")
    class File(_message.Message):
        __slots__ = ("access", "path")
        ACCESS_FIELD_NUMBER: _ClassVar[int]
        PATH_FIELD_NUMBER: _ClassVar[int]
        access: str
        path: str
        def __init__(self, access: _Optional[str] = ..., path: _Optional[str] = ...) -> None: ...
    class Setting(_message.Message):
        __slots__ = ("field", "boundary", "candidate")
        FIELD_FIELD_NUMBER: _ClassVar[int]
        BOUNDARY_FIELD_NUMBER: _ClassVar[int]
        CANDIDATE_FIELD_NUMBER: _ClassVar[int]
        field: str
        boundary: str
        candidate: str
        def __init__(self, field: _Optional[str] = ..., boundary: _Optional[str] = ..., candidate: _Optional[str] = ...) -> None: ...
    FILESYSTEM_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    LANDLOCK_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    filesystem: Counterexample.File
    process: Counterexample.Setting
    landlock: Counterexample.Setting
    network: _risk_pb2.Witness
    def __init__(self, filesystem: _Optional[_Union[Counterexample.File, _Mapping]] = ..., process: _Optional[_Union[Counterexample.Setting, _Mapping]] = ..., landlock: _Optional[_Union[Counterexample.Setting, _Mapping]] = ..., network: _Optional[_Union[_risk_pb2.Witness, _Mapping]] = ...) -> None: ...
