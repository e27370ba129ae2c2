from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RevisionState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REVISION_STATE_UNSPECIFIED: _ClassVar[RevisionState]
    REVISION_STATE_PENDING: _ClassVar[RevisionState]
    REVISION_STATE_LOADED: _ClassVar[RevisionState]
    REVISION_STATE_FAILED: _ClassVar[RevisionState]
    REVISION_STATE_SUPERSEDED: _ClassVar[RevisionState]
REVISION_STATE_UNSPECIFIED: RevisionState
REVISION_STATE_PENDING: RevisionState
REVISION_STATE_LOADED: RevisionState
REVISION_STATE_FAILED: RevisionState
REVISION_STATE_SUPERSEDED: RevisionState

class PolicyRevision(_message.Message):
    __slots__ = ("version", "hash", "state", "load_error", "author", "create_time", "load_time")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    LOAD_ERROR_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    LOAD_TIME_FIELD_NUMBER: _ClassVar[int]
    version: int
    hash: str
    state: RevisionState
    load_error: str
    author: str
    create_time: _timestamp_pb2.Timestamp
    load_time: _timestamp_pb2.Timestamp
    def __init__(self, version: _Optional[int] = ..., hash: _Optional[str] = ..., state: _Optional[_Union[RevisionState, str]] = ..., load_error: _Optional[str] = ..., author: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., load_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Policy(_message.Message):
    __slots__ = ("revision", "base", "effective", "active_version", "config_revision", "grants", "warnings", "approvals")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_VERSION_FIELD_NUMBER: _ClassVar[int]
    CONFIG_REVISION_FIELD_NUMBER: _ClassVar[int]
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    revision: PolicyRevision
    base: str
    effective: str
    active_version: int
    config_revision: int
    grants: _containers.RepeatedCompositeFieldContainer[Grant]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    approvals: _containers.RepeatedCompositeFieldContainer[RuleApproval]
    def __init__(self, revision: _Optional[_Union[PolicyRevision, _Mapping]] = ..., base: _Optional[str] = ..., effective: _Optional[str] = ..., active_version: _Optional[int] = ..., config_revision: _Optional[int] = ..., grants: _Optional[_Iterable[_Union[Grant, _Mapping]]] = ..., warnings: _Optional[_Iterable[str]] = ..., approvals: _Optional[_Iterable[_Union[RuleApproval, _Mapping]]] = ..., **kwargs) -> None: ...

class RuleApproval(_message.Message):
    __slots__ = ("rule", "approver", "approve_time", "expire_time", "partial", "expired")
    RULE_FIELD_NUMBER: _ClassVar[int]
    APPROVER_FIELD_NUMBER: _ClassVar[int]
    APPROVE_TIME_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    EXPIRED_FIELD_NUMBER: _ClassVar[int]
    rule: str
    approver: str
    approve_time: _timestamp_pb2.Timestamp
    expire_time: _timestamp_pb2.Timestamp
    partial: bool
    expired: bool
    def __init__(self, rule: _Optional[str] = ..., approver: _Optional[str] = ..., approve_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., partial: bool = ..., expired: bool = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("binary", "host", "port", "request", "origin", "author", "expire_time", "create_time")
    BINARY_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    binary: str
    host: str
    port: int
    request: str
    origin: str
    author: str
    expire_time: _timestamp_pb2.Timestamp
    create_time: _timestamp_pb2.Timestamp
    def __init__(self, binary: _Optional[str] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., request: _Optional[str] = ..., origin: _Optional[str] = ..., author: _Optional[str] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetPolicyRequest(_message.Message):
    __slots__ = ("scope", "version", "include_grants")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_GRANTS_FIELD_NUMBER: _ClassVar[int]
    scope: str
    version: int
    include_grants: bool
    def __init__(self, scope: _Optional[str] = ..., version: _Optional[int] = ..., include_grants: bool = ...) -> None: ...

class SetPolicyRequest(_message.Message):
    __slots__ = ("scope", "policy", "if_revision", "validate_only")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    IF_REVISION_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    scope: str
    policy: str
    if_revision: int
    validate_only: bool
    def __init__(self, scope: _Optional[str] = ..., policy: _Optional[str] = ..., if_revision: _Optional[int] = ..., validate_only: bool = ...) -> None: ...

class UpdatePolicyRequest(_message.Message):
    __slots__ = ("scope", "add_endpoints", "binaries", "rule_name", "add_allow", "add_deny", "remove_endpoints", "remove_rules", "any_binary", "endpoint_path", "validate_only")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    ADD_ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    BINARIES_FIELD_NUMBER: _ClassVar[int]
    RULE_NAME_FIELD_NUMBER: _ClassVar[int]
    ADD_ALLOW_FIELD_NUMBER: _ClassVar[int]
    ADD_DENY_FIELD_NUMBER: _ClassVar[int]
    REMOVE_ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    REMOVE_RULES_FIELD_NUMBER: _ClassVar[int]
    ANY_BINARY_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_PATH_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    scope: str
    add_endpoints: _containers.RepeatedScalarFieldContainer[str]
    binaries: _containers.RepeatedScalarFieldContainer[str]
    rule_name: str
    add_allow: _containers.RepeatedScalarFieldContainer[str]
    add_deny: _containers.RepeatedScalarFieldContainer[str]
    remove_endpoints: _containers.RepeatedScalarFieldContainer[str]
    remove_rules: _containers.RepeatedScalarFieldContainer[str]
    any_binary: bool
    endpoint_path: str
    validate_only: bool
    def __init__(self, scope: _Optional[str] = ..., add_endpoints: _Optional[_Iterable[str]] = ..., binaries: _Optional[_Iterable[str]] = ..., rule_name: _Optional[str] = ..., add_allow: _Optional[_Iterable[str]] = ..., add_deny: _Optional[_Iterable[str]] = ..., remove_endpoints: _Optional[_Iterable[str]] = ..., remove_rules: _Optional[_Iterable[str]] = ..., any_binary: bool = ..., endpoint_path: _Optional[str] = ..., validate_only: bool = ...) -> None: ...

class PolicyChange(_message.Message):
    __slots__ = ("revision", "unchanged", "policy", "warnings", "effective", "grants", "public_cidrs")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_FIELD_NUMBER: _ClassVar[int]
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    PUBLIC_CIDRS_FIELD_NUMBER: _ClassVar[int]
    revision: PolicyRevision
    unchanged: bool
    policy: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    effective: str
    grants: _containers.RepeatedCompositeFieldContainer[Grant]
    public_cidrs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, revision: _Optional[_Union[PolicyRevision, _Mapping]] = ..., unchanged: bool = ..., policy: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., effective: _Optional[str] = ..., grants: _Optional[_Iterable[_Union[Grant, _Mapping]]] = ..., public_cidrs: _Optional[_Iterable[str]] = ...) -> None: ...

class DeleteGlobalPolicyRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteGlobalPolicyResponse(_message.Message):
    __slots__ = ("deleted", "warnings")
    DELETED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, deleted: bool = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ListPolicyRevisionsRequest(_message.Message):
    __slots__ = ("scope", "page_size", "page_token")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    scope: str
    page_size: int
    page_token: str
    def __init__(self, scope: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListPolicyRevisionsResponse(_message.Message):
    __slots__ = ("revisions", "next_page_token")
    REVISIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    revisions: _containers.RepeatedCompositeFieldContainer[PolicyRevision]
    next_page_token: str
    def __init__(self, revisions: _Optional[_Iterable[_Union[PolicyRevision, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class WaitPolicyRevisionRequest(_message.Message):
    __slots__ = ("scope", "version")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    scope: str
    version: int
    def __init__(self, scope: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class WaitPolicyRevisionResponse(_message.Message):
    __slots__ = ("revision", "active_version", "warnings")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_VERSION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    revision: PolicyRevision
    active_version: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, revision: _Optional[_Union[PolicyRevision, _Mapping]] = ..., active_version: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...
