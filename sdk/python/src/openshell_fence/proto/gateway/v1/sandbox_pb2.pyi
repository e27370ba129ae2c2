from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from openshell_fence.proto.audit.v1 import event_pb2 as _event_pb2
from openshell_fence.proto.image.v1 import image_pb2 as _image_pb2
from openshell_fence.proto.process.v1 import process_pb2 as _process_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RestartPolicy(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RESTART_POLICY_UNSPECIFIED: _ClassVar[RestartPolicy]
    RESTART_POLICY_ON_FAILURE: _ClassVar[RestartPolicy]
    RESTART_POLICY_ALWAYS: _ClassVar[RestartPolicy]

class Lifetime(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LIFETIME_UNSPECIFIED: _ClassVar[Lifetime]
    LIFETIME_MAIN_PROCESS: _ClassVar[Lifetime]
    LIFETIME_CLIENT: _ClassVar[Lifetime]

class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PHASE_UNSPECIFIED: _ClassVar[Phase]
    PHASE_PROVISIONING: _ClassVar[Phase]
    PHASE_READY: _ClassVar[Phase]
    PHASE_STOPPING: _ClassVar[Phase]
    PHASE_STOPPED: _ClassVar[Phase]
    PHASE_STARTING: _ClassVar[Phase]
    PHASE_COMPLETED: _ClassVar[Phase]
    PHASE_ERROR: _ClassVar[Phase]
    PHASE_DELETING: _ClassVar[Phase]
RESTART_POLICY_UNSPECIFIED: RestartPolicy
RESTART_POLICY_ON_FAILURE: RestartPolicy
RESTART_POLICY_ALWAYS: RestartPolicy
LIFETIME_UNSPECIFIED: Lifetime
LIFETIME_MAIN_PROCESS: Lifetime
LIFETIME_CLIENT: Lifetime
PHASE_UNSPECIFIED: Phase
PHASE_PROVISIONING: Phase
PHASE_READY: Phase
PHASE_STOPPING: Phase
PHASE_STOPPED: Phase
PHASE_STARTING: Phase
PHASE_COMPLETED: Phase
PHASE_ERROR: Phase
PHASE_DELETING: Phase

class Sandbox(_message.Message):
    __slots__ = ("name", "uid", "labels", "spec", "status", "create_time", "creator", "resource_version", "expire_time")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATOR_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    name: str
    uid: str
    labels: _containers.ScalarMap[str, str]
    spec: SandboxSpec
    status: SandboxStatus
    create_time: _timestamp_pb2.Timestamp
    creator: str
    resource_version: int
    expire_time: _timestamp_pb2.Timestamp
    def __init__(self, name: _Optional[str] = ..., uid: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., spec: _Optional[_Union[SandboxSpec, _Mapping]] = ..., status: _Optional[_Union[SandboxStatus, _Mapping]] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., creator: _Optional[str] = ..., resource_version: _Optional[int] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class SandboxSpec(_message.Message):
    __slots__ = ("command", "terminal", "env", "workdir", "image", "mounts", "limits", "await_client", "lifetime", "symlinks", "hidden_paths", "host_ports", "provider_programs", "driver", "ttl", "idle_timeout", "template", "driver_config", "restart_policy", "ask_timeout", "learn")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SymlinksEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ProviderProgramsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Programs
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Programs, _Mapping]] = ...) -> None: ...
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    WORKDIR_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    MOUNTS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    AWAIT_CLIENT_FIELD_NUMBER: _ClassVar[int]
    LIFETIME_FIELD_NUMBER: _ClassVar[int]
    SYMLINKS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_PATHS_FIELD_NUMBER: _ClassVar[int]
    HOST_PORTS_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    IDLE_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    DRIVER_CONFIG_FIELD_NUMBER: _ClassVar[int]
    RESTART_POLICY_FIELD_NUMBER: _ClassVar[int]
    ASK_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    LEARN_FIELD_NUMBER: _ClassVar[int]
    command: _containers.RepeatedScalarFieldContainer[str]
    terminal: _process_pb2.Terminal
    env: _containers.ScalarMap[str, str]
    workdir: str
    image: str
    mounts: _containers.RepeatedCompositeFieldContainer[Mount]
    limits: Limits
    await_client: bool
    lifetime: Lifetime
    symlinks: _containers.ScalarMap[str, str]
    hidden_paths: _containers.RepeatedScalarFieldContainer[str]
    host_ports: _containers.RepeatedScalarFieldContainer[int]
    provider_programs: _containers.MessageMap[str, Programs]
    driver: str
    ttl: _duration_pb2.Duration
    idle_timeout: _duration_pb2.Duration
    template: str
    driver_config: str
    restart_policy: RestartPolicy
    ask_timeout: _duration_pb2.Duration
    learn: bool
    def __init__(self, command: _Optional[_Iterable[str]] = ..., terminal: _Optional[_Union[_process_pb2.Terminal, _Mapping]] = ..., env: _Optional[_Mapping[str, str]] = ..., workdir: _Optional[str] = ..., image: _Optional[str] = ..., mounts: _Optional[_Iterable[_Union[Mount, _Mapping]]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., await_client: bool = ..., lifetime: _Optional[_Union[Lifetime, str]] = ..., symlinks: _Optional[_Mapping[str, str]] = ..., hidden_paths: _Optional[_Iterable[str]] = ..., host_ports: _Optional[_Iterable[int]] = ..., provider_programs: _Optional[_Mapping[str, Programs]] = ..., driver: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., idle_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., template: _Optional[str] = ..., driver_config: _Optional[str] = ..., restart_policy: _Optional[_Union[RestartPolicy, str]] = ..., ask_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., learn: bool = ...) -> None: ...

class Programs(_message.Message):
    __slots__ = ("paths",)
    PATHS_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, paths: _Optional[_Iterable[str]] = ...) -> None: ...

class Mount(_message.Message):
    __slots__ = ("host_path", "path", "writable")
    HOST_PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    WRITABLE_FIELD_NUMBER: _ClassVar[int]
    host_path: str
    path: str
    writable: bool
    def __init__(self, host_path: _Optional[str] = ..., path: _Optional[str] = ..., writable: bool = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("cpu_millis", "memory_bytes", "processes")
    CPU_MILLIS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    cpu_millis: int
    memory_bytes: int
    processes: int
    def __init__(self, cpu_millis: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., processes: _Optional[int] = ...) -> None: ...

class SandboxStatus(_message.Message):
    __slots__ = ("phase", "reason", "message", "transition_time", "exit_code", "generation", "policy_version", "policy_global", "protection", "driver", "driver_details", "warnings", "not_launched", "image", "home", "forced", "idle_generation", "template", "restart_count", "restart_streak", "next_restart_time", "main_start_time")
    class DriverDetailsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PHASE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TRANSITION_TIME_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    POLICY_GLOBAL_FIELD_NUMBER: _ClassVar[int]
    PROTECTION_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    DRIVER_DETAILS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    NOT_LAUNCHED_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    HOME_FIELD_NUMBER: _ClassVar[int]
    FORCED_FIELD_NUMBER: _ClassVar[int]
    IDLE_GENERATION_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    RESTART_COUNT_FIELD_NUMBER: _ClassVar[int]
    RESTART_STREAK_FIELD_NUMBER: _ClassVar[int]
    NEXT_RESTART_TIME_FIELD_NUMBER: _ClassVar[int]
    MAIN_START_TIME_FIELD_NUMBER: _ClassVar[int]
    phase: Phase
    reason: str
    message: str
    transition_time: _timestamp_pb2.Timestamp
    exit_code: int
    generation: int
    policy_version: int
    policy_global: bool
    protection: Protection
    driver: str
    driver_details: _containers.ScalarMap[str, str]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    not_launched: bool
    image: PinnedImage
    home: str
    forced: bool
    idle_generation: int
    template: PinnedTemplate
    restart_count: int
    restart_streak: int
    next_restart_time: _timestamp_pb2.Timestamp
    main_start_time: _timestamp_pb2.Timestamp
    def __init__(self, phase: _Optional[_Union[Phase, str]] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., transition_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., exit_code: _Optional[int] = ..., generation: _Optional[int] = ..., policy_version: _Optional[int] = ..., policy_global: bool = ..., protection: _Optional[_Union[Protection, _Mapping]] = ..., driver: _Optional[str] = ..., driver_details: _Optional[_Mapping[str, str]] = ..., warnings: _Optional[_Iterable[str]] = ..., not_launched: bool = ..., image: _Optional[_Union[PinnedImage, _Mapping]] = ..., home: _Optional[str] = ..., forced: bool = ..., idle_generation: _Optional[int] = ..., template: _Optional[_Union[PinnedTemplate, _Mapping]] = ..., restart_count: _Optional[int] = ..., restart_streak: _Optional[int] = ..., next_restart_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., main_start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class PinnedTemplate(_message.Message):
    __slots__ = ("labels", "annotations")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    def __init__(self, labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class PinnedImage(_message.Message):
    __slots__ = ("name", "id", "workdir")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    WORKDIR_FIELD_NUMBER: _ClassVar[int]
    name: str
    id: str
    workdir: str
    def __init__(self, name: _Optional[str] = ..., id: _Optional[str] = ..., workdir: _Optional[str] = ...) -> None: ...

class PrepareImageRequest(_message.Message):
    __slots__ = ("parent", "driver", "image", "refresh")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    REFRESH_FIELD_NUMBER: _ClassVar[int]
    parent: str
    driver: str
    image: str
    refresh: bool
    def __init__(self, parent: _Optional[str] = ..., driver: _Optional[str] = ..., image: _Optional[str] = ..., refresh: bool = ...) -> None: ...

class Protection(_message.Message):
    __slots__ = ("landlock_abi", "read_only", "read_write", "skipped", "limits", "fence_evidence")
    class SkippedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LANDLOCK_ABI_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    READ_WRITE_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    FENCE_EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    landlock_abi: int
    read_only: _containers.RepeatedScalarFieldContainer[str]
    read_write: _containers.RepeatedScalarFieldContainer[str]
    skipped: _containers.ScalarMap[str, str]
    limits: Limits
    fence_evidence: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, landlock_abi: _Optional[int] = ..., read_only: _Optional[_Iterable[str]] = ..., read_write: _Optional[_Iterable[str]] = ..., skipped: _Optional[_Mapping[str, str]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., fence_evidence: _Optional[_Iterable[str]] = ...) -> None: ...

class CreateSandboxRequest(_message.Message):
    __slots__ = ("parent", "sandbox_id", "spec", "labels", "policy", "settings", "request_id", "providers")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PARENT_FIELD_NUMBER: _ClassVar[int]
    SANDBOX_ID_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    PROVIDERS_FIELD_NUMBER: _ClassVar[int]
    parent: str
    sandbox_id: str
    spec: SandboxSpec
    labels: _containers.ScalarMap[str, str]
    policy: str
    settings: _containers.ScalarMap[str, str]
    request_id: str
    providers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, parent: _Optional[str] = ..., sandbox_id: _Optional[str] = ..., spec: _Optional[_Union[SandboxSpec, _Mapping]] = ..., labels: _Optional[_Mapping[str, str]] = ..., policy: _Optional[str] = ..., settings: _Optional[_Mapping[str, str]] = ..., request_id: _Optional[str] = ..., providers: _Optional[_Iterable[str]] = ...) -> None: ...

class CreateSandboxResponse(_message.Message):
    __slots__ = ("sandbox", "warnings")
    SANDBOX_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    sandbox: Sandbox
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, sandbox: _Optional[_Union[Sandbox, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class GetSandboxRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class ListSandboxesRequest(_message.Message):
    __slots__ = ("parent", "page_size", "page_token", "labels")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PARENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    parent: str
    page_size: int
    page_token: str
    labels: _containers.ScalarMap[str, str]
    def __init__(self, parent: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ListSandboxesResponse(_message.Message):
    __slots__ = ("sandboxes", "next_page_token")
    SANDBOXES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    sandboxes: _containers.RepeatedCompositeFieldContainer[Sandbox]
    next_page_token: str
    def __init__(self, sandboxes: _Optional[_Iterable[_Union[Sandbox, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class WatchSandboxRequest(_message.Message):
    __slots__ = ("name", "uid")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    name: str
    uid: str
    def __init__(self, name: _Optional[str] = ..., uid: _Optional[str] = ...) -> None: ...

class StopSandboxRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class StartSandboxRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteSandboxRequest(_message.Message):
    __slots__ = ("name", "uid", "force")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    uid: str
    force: bool
    def __init__(self, name: _Optional[str] = ..., uid: _Optional[str] = ..., force: bool = ...) -> None: ...

class ExecSandboxRequest(_message.Message):
    __slots__ = ("name", "input")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: _process_pb2.Input
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[_process_pb2.Input, _Mapping]] = ...) -> None: ...

class ReadSandboxEventsRequest(_message.Message):
    __slots__ = ("name", "uid", "query")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    name: str
    uid: str
    query: _event_pb2.Query
    def __init__(self, name: _Optional[str] = ..., uid: _Optional[str] = ..., query: _Optional[_Union[_event_pb2.Query, _Mapping]] = ...) -> None: ...
