from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Source(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SOURCE_UNSPECIFIED: _ClassVar[Source]
    SOURCE_GATEWAY: _ClassVar[Source]
    SOURCE_SANDBOX: _ClassVar[Source]

class Severity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SEVERITY_UNSPECIFIED: _ClassVar[Severity]
    SEVERITY_INFO: _ClassVar[Severity]
    SEVERITY_LOW: _ClassVar[Severity]
    SEVERITY_MEDIUM: _ClassVar[Severity]
    SEVERITY_HIGH: _ClassVar[Severity]
    SEVERITY_CRITICAL: _ClassVar[Severity]
    SEVERITY_FATAL: _ClassVar[Severity]

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_ALLOWED: _ClassVar[Verdict]
    VERDICT_DENIED: _ClassVar[Verdict]
    VERDICT_AUDITED: _ClassVar[Verdict]

class Level(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LEVEL_UNSPECIFIED: _ClassVar[Level]
    LEVEL_ERROR: _ClassVar[Level]
    LEVEL_WARN: _ClassVar[Level]
    LEVEL_INFO: _ClassVar[Level]
    LEVEL_DEBUG: _ClassVar[Level]
    LEVEL_TRACE: _ClassVar[Level]
SOURCE_UNSPECIFIED: Source
SOURCE_GATEWAY: Source
SOURCE_SANDBOX: Source
SEVERITY_UNSPECIFIED: Severity
SEVERITY_INFO: Severity
SEVERITY_LOW: Severity
SEVERITY_MEDIUM: Severity
SEVERITY_HIGH: Severity
SEVERITY_CRITICAL: Severity
SEVERITY_FATAL: Severity
VERDICT_UNSPECIFIED: Verdict
VERDICT_ALLOWED: Verdict
VERDICT_DENIED: Verdict
VERDICT_AUDITED: Verdict
LEVEL_UNSPECIFIED: Level
LEVEL_ERROR: Level
LEVEL_WARN: Level
LEVEL_INFO: Level
LEVEL_DEBUG: Level
LEVEL_TRACE: Level

class Event(_message.Message):
    __slots__ = ("time", "sequence", "severity", "message", "origin", "record", "ends_stream", "network", "http", "process", "finding", "config", "lifecycle", "diagnostic", "access", "checkpoint")
    TIME_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    ENDS_STREAM_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    HTTP_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    LIFECYCLE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTIC_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    time: _timestamp_pb2.Timestamp
    sequence: int
    severity: Severity
    message: str
    origin: Origin
    record: Record
    ends_stream: bool
    network: Network
    http: Http
    process: Process
    finding: Finding
    config: Config
    lifecycle: Lifecycle
    diagnostic: Diagnostic
    access: Access
    checkpoint: Checkpoint
    def __init__(self, time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., sequence: _Optional[int] = ..., severity: _Optional[_Union[Severity, str]] = ..., message: _Optional[str] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., record: _Optional[_Union[Record, _Mapping]] = ..., ends_stream: bool = ..., network: _Optional[_Union[Network, _Mapping]] = ..., http: _Optional[_Union[Http, _Mapping]] = ..., process: _Optional[_Union[Process, _Mapping]] = ..., finding: _Optional[_Union[Finding, _Mapping]] = ..., config: _Optional[_Union[Config, _Mapping]] = ..., lifecycle: _Optional[_Union[Lifecycle, _Mapping]] = ..., diagnostic: _Optional[_Union[Diagnostic, _Mapping]] = ..., access: _Optional[_Union[Access, _Mapping]] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("position", "uid", "cursor", "store_time")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    STORE_TIME_FIELD_NUMBER: _ClassVar[int]
    position: int
    uid: str
    cursor: str
    store_time: _timestamp_pb2.Timestamp
    def __init__(self, position: _Optional[int] = ..., uid: _Optional[str] = ..., cursor: _Optional[str] = ..., store_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("workspace", "sandbox_uid", "sandbox_name", "source", "stream", "creator", "labels", "hostname", "to_files")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    SANDBOX_UID_FIELD_NUMBER: _ClassVar[int]
    SANDBOX_NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    CREATOR_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    HOSTNAME_FIELD_NUMBER: _ClassVar[int]
    TO_FILES_FIELD_NUMBER: _ClassVar[int]
    workspace: str
    sandbox_uid: str
    sandbox_name: str
    source: Source
    stream: str
    creator: str
    labels: _containers.ScalarMap[str, str]
    hostname: str
    to_files: bool
    def __init__(self, workspace: _Optional[str] = ..., sandbox_uid: _Optional[str] = ..., sandbox_name: _Optional[str] = ..., source: _Optional[_Union[Source, str]] = ..., stream: _Optional[str] = ..., creator: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., hostname: _Optional[str] = ..., to_files: bool = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("verdict", "rule", "engine", "reason", "cause", "revision", "grant")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_FIELD_NUMBER: _ClassVar[int]
    GRANT_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    rule: str
    engine: str
    reason: str
    cause: str
    revision: int
    grant: Grant
    def __init__(self, verdict: _Optional[_Union[Verdict, str]] = ..., rule: _Optional[str] = ..., engine: _Optional[str] = ..., reason: _Optional[str] = ..., cause: _Optional[str] = ..., revision: _Optional[int] = ..., grant: _Optional[_Union[Grant, _Mapping]] = ..., **kwargs) -> None: ...

class Grant(_message.Message):
    __slots__ = ("binary", "host", "request", "origin", "author")
    BINARY_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    binary: str
    host: str
    request: str
    origin: str
    author: str
    def __init__(self, binary: _Optional[str] = ..., host: _Optional[str] = ..., request: _Optional[str] = ..., origin: _Optional[str] = ..., author: _Optional[str] = ...) -> None: ...

class Transfer(_message.Message):
    __slots__ = ("ip", "port", "proxied", "providers", "status", "bytes_sent", "bytes_received", "duration_millis")
    IP_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    PROXIED_FIELD_NUMBER: _ClassVar[int]
    PROVIDERS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
    BYTES_RECEIVED_FIELD_NUMBER: _ClassVar[int]
    DURATION_MILLIS_FIELD_NUMBER: _ClassVar[int]
    ip: str
    port: int
    proxied: bool
    providers: _containers.RepeatedScalarFieldContainer[str]
    status: int
    bytes_sent: int
    bytes_received: int
    duration_millis: int
    def __init__(self, ip: _Optional[str] = ..., port: _Optional[int] = ..., proxied: bool = ..., providers: _Optional[_Iterable[str]] = ..., status: _Optional[int] = ..., bytes_sent: _Optional[int] = ..., bytes_received: _Optional[int] = ..., duration_millis: _Optional[int] = ...) -> None: ...

class Flow(_message.Message):
    __slots__ = ("executable", "pid", "host", "port", "ancestors", "all_ancestors")
    EXECUTABLE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    ALL_ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    executable: str
    pid: int
    host: str
    port: int
    ancestors: _containers.RepeatedScalarFieldContainer[str]
    all_ancestors: bool
    def __init__(self, executable: _Optional[str] = ..., pid: _Optional[int] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., ancestors: _Optional[_Iterable[str]] = ..., all_ancestors: bool = ...) -> None: ...

class Network(_message.Message):
    __slots__ = ("activity", "flow", "decision", "transfer")
    class Activity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTIVITY_UNSPECIFIED: _ClassVar[Network.Activity]
        ACTIVITY_OPEN: _ClassVar[Network.Activity]
        ACTIVITY_CLOSE: _ClassVar[Network.Activity]
        ACTIVITY_FAIL: _ClassVar[Network.Activity]
        ACTIVITY_REFUSE: _ClassVar[Network.Activity]
        ACTIVITY_TRAFFIC: _ClassVar[Network.Activity]
        ACTIVITY_OTHER: _ClassVar[Network.Activity]
    ACTIVITY_UNSPECIFIED: Network.Activity
    ACTIVITY_OPEN: Network.Activity
    ACTIVITY_CLOSE: Network.Activity
    ACTIVITY_FAIL: Network.Activity
    ACTIVITY_REFUSE: Network.Activity
    ACTIVITY_TRAFFIC: Network.Activity
    ACTIVITY_OTHER: Network.Activity
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    FLOW_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    activity: Network.Activity
    flow: Flow
    decision: Decision
    transfer: Transfer
    def __init__(self, activity: _Optional[_Union[Network.Activity, str]] = ..., flow: _Optional[_Union[Flow, _Mapping]] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., transfer: _Optional[_Union[Transfer, _Mapping]] = ...) -> None: ...

class Http(_message.Message):
    __slots__ = ("flow", "decision", "method", "path", "tls", "transfer")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    TLS_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    flow: Flow
    decision: Decision
    method: str
    path: str
    tls: bool
    transfer: Transfer
    def __init__(self, flow: _Optional[_Union[Flow, _Mapping]] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., method: _Optional[str] = ..., path: _Optional[str] = ..., tls: bool = ..., transfer: _Optional[_Union[Transfer, _Mapping]] = ...) -> None: ...

class Process(_message.Message):
    __slots__ = ("activity", "name", "pid", "exit_code")
    class Activity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTIVITY_UNSPECIFIED: _ClassVar[Process.Activity]
        ACTIVITY_LAUNCH: _ClassVar[Process.Activity]
        ACTIVITY_TERMINATE: _ClassVar[Process.Activity]
        ACTIVITY_OPEN: _ClassVar[Process.Activity]
    ACTIVITY_UNSPECIFIED: Process.Activity
    ACTIVITY_LAUNCH: Process.Activity
    ACTIVITY_TERMINATE: Process.Activity
    ACTIVITY_OPEN: Process.Activity
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    activity: Process.Activity
    name: str
    pid: int
    exit_code: int
    def __init__(self, activity: _Optional[_Union[Process.Activity, str]] = ..., name: _Optional[str] = ..., pid: _Optional[int] = ..., exit_code: _Optional[int] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("type", "evidence")
    class EvidenceEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TYPE_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    type: str
    evidence: _containers.ScalarMap[str, str]
    def __init__(self, type: _Optional[str] = ..., evidence: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Config(_message.Message):
    __slots__ = ("state", "policy_version", "policy_hash", "actor", "proposal_id", "auto_approval", "changes")
    STATE_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    POLICY_HASH_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    PROPOSAL_ID_FIELD_NUMBER: _ClassVar[int]
    AUTO_APPROVAL_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    state: str
    policy_version: int
    policy_hash: str
    actor: str
    proposal_id: str
    auto_approval: AutoApproval
    changes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, state: _Optional[str] = ..., policy_version: _Optional[int] = ..., policy_hash: _Optional[str] = ..., actor: _Optional[str] = ..., proposal_id: _Optional[str] = ..., auto_approval: _Optional[_Union[AutoApproval, _Mapping]] = ..., changes: _Optional[_Iterable[str]] = ...) -> None: ...

class AutoApproval(_message.Message):
    __slots__ = ("source", "resolved_from")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    RESOLVED_FROM_FIELD_NUMBER: _ClassVar[int]
    source: str
    resolved_from: str
    def __init__(self, source: _Optional[str] = ..., resolved_from: _Optional[str] = ...) -> None: ...

class Lifecycle(_message.Message):
    __slots__ = ("activity", "application", "failed", "actor")
    class Activity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTIVITY_UNSPECIFIED: _ClassVar[Lifecycle.Activity]
        ACTIVITY_INSTALL: _ClassVar[Lifecycle.Activity]
        ACTIVITY_REMOVE: _ClassVar[Lifecycle.Activity]
        ACTIVITY_START: _ClassVar[Lifecycle.Activity]
        ACTIVITY_STOP: _ClassVar[Lifecycle.Activity]
    ACTIVITY_UNSPECIFIED: Lifecycle.Activity
    ACTIVITY_INSTALL: Lifecycle.Activity
    ACTIVITY_REMOVE: Lifecycle.Activity
    ACTIVITY_START: Lifecycle.Activity
    ACTIVITY_STOP: Lifecycle.Activity
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    APPLICATION_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    activity: Lifecycle.Activity
    application: str
    failed: bool
    actor: str
    def __init__(self, activity: _Optional[_Union[Lifecycle.Activity, str]] = ..., application: _Optional[str] = ..., failed: bool = ..., actor: _Optional[str] = ...) -> None: ...

class Access(_message.Message):
    __slots__ = ("login", "denied", "subject", "method", "reason", "unrecorded")
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    DENIED_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    UNRECORDED_FIELD_NUMBER: _ClassVar[int]
    login: bool
    denied: bool
    subject: str
    method: str
    reason: str
    unrecorded: int
    def __init__(self, login: bool = ..., denied: bool = ..., subject: _Optional[str] = ..., method: _Optional[str] = ..., reason: _Optional[str] = ..., unrecorded: _Optional[int] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("position", "token")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    position: int
    token: str
    def __init__(self, position: _Optional[int] = ..., token: _Optional[str] = ...) -> None: ...

class Diagnostic(_message.Message):
    __slots__ = ("level", "target")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    level: Level
    target: str
    def __init__(self, level: _Optional[_Union[Level, str]] = ..., target: _Optional[str] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("since", "sources", "level", "denied_only", "with_failures", "until", "classes", "verdicts", "hosts", "actors")
    SINCE_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    DENIED_ONLY_FIELD_NUMBER: _ClassVar[int]
    WITH_FAILURES_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    ACTORS_FIELD_NUMBER: _ClassVar[int]
    since: _timestamp_pb2.Timestamp
    sources: _containers.RepeatedScalarFieldContainer[Source]
    level: Level
    denied_only: bool
    with_failures: bool
    until: _timestamp_pb2.Timestamp
    classes: _containers.RepeatedScalarFieldContainer[int]
    verdicts: _containers.RepeatedScalarFieldContainer[Verdict]
    hosts: _containers.RepeatedScalarFieldContainer[str]
    actors: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., sources: _Optional[_Iterable[_Union[Source, str]]] = ..., level: _Optional[_Union[Level, str]] = ..., denied_only: bool = ..., with_failures: bool = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., classes: _Optional[_Iterable[int]] = ..., verdicts: _Optional[_Iterable[_Union[Verdict, str]]] = ..., hosts: _Optional[_Iterable[str]] = ..., actors: _Optional[_Iterable[str]] = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("filter", "last", "cursor", "follow")
    FILTER_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    filter: Filter
    last: int
    cursor: str
    follow: bool
    def __init__(self, filter: _Optional[_Union[Filter, _Mapping]] = ..., last: _Optional[int] = ..., cursor: _Optional[str] = ..., follow: bool = ...) -> None: ...

class EventBatch(_message.Message):
    __slots__ = ("events", "cursor")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    cursor: str
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...
