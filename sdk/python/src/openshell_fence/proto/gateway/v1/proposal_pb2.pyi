from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from openshell_fence.proto.gateway.v1 import policy_pb2 as _policy_pb2
from openshell_fence.proto.prover.v1 import risk_pb2 as _risk_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ProposalState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROPOSAL_STATE_UNSPECIFIED: _ClassVar[ProposalState]
    PROPOSAL_STATE_PENDING: _ClassVar[ProposalState]
    PROPOSAL_STATE_APPROVED: _ClassVar[ProposalState]
    PROPOSAL_STATE_REJECTED: _ClassVar[ProposalState]

class ProposalSource(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROPOSAL_SOURCE_UNSPECIFIED: _ClassVar[ProposalSource]
    PROPOSAL_SOURCE_MECHANISTIC: _ClassVar[ProposalSource]
    PROPOSAL_SOURCE_AGENT_AUTHORED: _ClassVar[ProposalSource]
PROPOSAL_STATE_UNSPECIFIED: ProposalState
PROPOSAL_STATE_PENDING: ProposalState
PROPOSAL_STATE_APPROVED: ProposalState
PROPOSAL_STATE_REJECTED: ProposalState
PROPOSAL_SOURCE_UNSPECIFIED: ProposalSource
PROPOSAL_SOURCE_MECHANISTIC: ProposalSource
PROPOSAL_SOURCE_AGENT_AUTHORED: ProposalSource

class Proposal(_message.Message):
    __slots__ = ("id", "state", "source", "rule_name", "rule", "rationale", "confidence", "hit_count", "create_time", "last_hit_time", "security_flags", "assessment", "decider", "decide_time", "rejection_reason", "superseded_by", "policy_version", "traceparent", "wait_end_time", "expire_time", "expired")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    RULE_NAME_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    RATIONALE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    HIT_COUNT_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    LAST_HIT_TIME_FIELD_NUMBER: _ClassVar[int]
    SECURITY_FLAGS_FIELD_NUMBER: _ClassVar[int]
    ASSESSMENT_FIELD_NUMBER: _ClassVar[int]
    DECIDER_FIELD_NUMBER: _ClassVar[int]
    DECIDE_TIME_FIELD_NUMBER: _ClassVar[int]
    REJECTION_REASON_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    WAIT_END_TIME_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    EXPIRED_FIELD_NUMBER: _ClassVar[int]
    id: str
    state: ProposalState
    source: ProposalSource
    rule_name: str
    rule: str
    rationale: str
    confidence: float
    hit_count: int
    create_time: _timestamp_pb2.Timestamp
    last_hit_time: _timestamp_pb2.Timestamp
    security_flags: _containers.RepeatedCompositeFieldContainer[SecurityFlag]
    assessment: Assessment
    decider: str
    decide_time: _timestamp_pb2.Timestamp
    rejection_reason: str
    superseded_by: str
    policy_version: int
    traceparent: str
    wait_end_time: _timestamp_pb2.Timestamp
    expire_time: _timestamp_pb2.Timestamp
    expired: bool
    def __init__(self, id: _Optional[str] = ..., state: _Optional[_Union[ProposalState, str]] = ..., source: _Optional[_Union[ProposalSource, str]] = ..., rule_name: _Optional[str] = ..., rule: _Optional[str] = ..., rationale: _Optional[str] = ..., confidence: _Optional[float] = ..., hit_count: _Optional[int] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., last_hit_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., security_flags: _Optional[_Iterable[_Union[SecurityFlag, _Mapping]]] = ..., assessment: _Optional[_Union[Assessment, _Mapping]] = ..., decider: _Optional[str] = ..., decide_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., rejection_reason: _Optional[str] = ..., superseded_by: _Optional[str] = ..., policy_version: _Optional[int] = ..., traceparent: _Optional[str] = ..., wait_end_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expired: bool = ...) -> None: ...

class SecurityFlag(_message.Message):
    __slots__ = ("kind", "note")
    KIND_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    kind: str
    note: str
    def __init__(self, kind: _Optional[str] = ..., note: _Optional[str] = ...) -> None: ...

class Assessment(_message.Message):
    __slots__ = ("config_revision", "application_error", "risk", "validation_result", "held_reason", "current_policy_hash", "candidate_policy_hash", "review_token")
    CONFIG_REVISION_FIELD_NUMBER: _ClassVar[int]
    APPLICATION_ERROR_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_RESULT_FIELD_NUMBER: _ClassVar[int]
    HELD_REASON_FIELD_NUMBER: _ClassVar[int]
    CURRENT_POLICY_HASH_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_POLICY_HASH_FIELD_NUMBER: _ClassVar[int]
    REVIEW_TOKEN_FIELD_NUMBER: _ClassVar[int]
    config_revision: int
    application_error: str
    risk: _risk_pb2.RiskReport
    validation_result: str
    held_reason: str
    current_policy_hash: str
    candidate_policy_hash: str
    review_token: str
    def __init__(self, config_revision: _Optional[int] = ..., application_error: _Optional[str] = ..., risk: _Optional[_Union[_risk_pb2.RiskReport, _Mapping]] = ..., validation_result: _Optional[str] = ..., held_reason: _Optional[str] = ..., current_policy_hash: _Optional[str] = ..., candidate_policy_hash: _Optional[str] = ..., review_token: _Optional[str] = ...) -> None: ...

class ListProposalsRequest(_message.Message):
    __slots__ = ("parent", "state", "page_size", "page_token", "peek")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PEEK_FIELD_NUMBER: _ClassVar[int]
    parent: str
    state: ProposalState
    page_size: int
    page_token: str
    peek: bool
    def __init__(self, parent: _Optional[str] = ..., state: _Optional[_Union[ProposalState, str]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., peek: bool = ...) -> None: ...

class ListProposalsResponse(_message.Message):
    __slots__ = ("proposals", "next_page_token", "policy_version", "warnings")
    PROPOSALS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    proposals: _containers.RepeatedCompositeFieldContainer[Proposal]
    next_page_token: str
    policy_version: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, proposals: _Optional[_Iterable[_Union[Proposal, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., policy_version: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ApproveProposalRequest(_message.Message):
    __slots__ = ("name", "unless_rejected", "ttl", "permanent")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNLESS_REJECTED_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    PERMANENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    unless_rejected: bool
    ttl: _duration_pb2.Duration
    permanent: bool
    def __init__(self, name: _Optional[str] = ..., unless_rejected: bool = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., permanent: bool = ...) -> None: ...

class RejectProposalRequest(_message.Message):
    __slots__ = ("name", "reason")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    name: str
    reason: str
    def __init__(self, name: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ProposalChange(_message.Message):
    __slots__ = ("proposal", "unchanged", "revision", "warnings")
    PROPOSAL_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    proposal: Proposal
    unchanged: bool
    revision: _policy_pb2.PolicyRevision
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, proposal: _Optional[_Union[Proposal, _Mapping]] = ..., unchanged: bool = ..., revision: _Optional[_Union[_policy_pb2.PolicyRevision, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ApproveAllProposalsRequest(_message.Message):
    __slots__ = ("parent", "include_flagged", "ttl", "permanent")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_FLAGGED_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    PERMANENT_FIELD_NUMBER: _ClassVar[int]
    parent: str
    include_flagged: bool
    ttl: _duration_pb2.Duration
    permanent: bool
    def __init__(self, parent: _Optional[str] = ..., include_flagged: bool = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., permanent: bool = ...) -> None: ...

class ApproveAllProposalsResponse(_message.Message):
    __slots__ = ("approved_ids", "skipped", "revision", "expire_time")
    APPROVED_IDS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    approved_ids: _containers.RepeatedScalarFieldContainer[str]
    skipped: _containers.RepeatedCompositeFieldContainer[SkippedProposal]
    revision: _policy_pb2.PolicyRevision
    expire_time: _timestamp_pb2.Timestamp
    def __init__(self, approved_ids: _Optional[_Iterable[str]] = ..., skipped: _Optional[_Iterable[_Union[SkippedProposal, _Mapping]]] = ..., revision: _Optional[_Union[_policy_pb2.PolicyRevision, _Mapping]] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class SkippedProposal(_message.Message):
    __slots__ = ("id", "rule_name", "reason")
    ID_FIELD_NUMBER: _ClassVar[int]
    RULE_NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    id: str
    rule_name: str
    reason: str
    def __init__(self, id: _Optional[str] = ..., rule_name: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ClearProposalsRequest(_message.Message):
    __slots__ = ("parent",)
    PARENT_FIELD_NUMBER: _ClassVar[int]
    parent: str
    def __init__(self, parent: _Optional[str] = ...) -> None: ...

class ClearProposalsResponse(_message.Message):
    __slots__ = ("cleared_count",)
    CLEARED_COUNT_FIELD_NUMBER: _ClassVar[int]
    cleared_count: int
    def __init__(self, cleared_count: _Optional[int] = ...) -> None: ...

class ProposalDecision(_message.Message):
    __slots__ = ("time", "proposal_id", "rule_name", "action", "actor", "reason", "policy_version", "expire_time")
    TIME_FIELD_NUMBER: _ClassVar[int]
    PROPOSAL_ID_FIELD_NUMBER: _ClassVar[int]
    RULE_NAME_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    POLICY_VERSION_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    time: _timestamp_pb2.Timestamp
    proposal_id: str
    rule_name: str
    action: str
    actor: str
    reason: str
    policy_version: int
    expire_time: _timestamp_pb2.Timestamp
    def __init__(self, time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., proposal_id: _Optional[str] = ..., rule_name: _Optional[str] = ..., action: _Optional[str] = ..., actor: _Optional[str] = ..., reason: _Optional[str] = ..., policy_version: _Optional[int] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ListProposalDecisionsRequest(_message.Message):
    __slots__ = ("parent", "page_size", "page_token")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    parent: str
    page_size: int
    page_token: str
    def __init__(self, parent: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListProposalDecisionsResponse(_message.Message):
    __slots__ = ("decisions", "next_page_token")
    DECISIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    decisions: _containers.RepeatedCompositeFieldContainer[ProposalDecision]
    next_page_token: str
    def __init__(self, decisions: _Optional[_Iterable[_Union[ProposalDecision, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...
