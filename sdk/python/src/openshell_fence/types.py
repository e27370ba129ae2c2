"""The generated messages and enums that the clients take and give. All are under `proto`."""

from .proto.audit.v1.event_pb2 import Event, Level, Source, Verdict
from .proto.gateway.v1.boundary_pb2 import BoundaryStatus
from .proto.gateway.v1.gateway_pb2 import GatewayStatus, Identity
from .proto.gateway.v1.policy_pb2 import Policy, PolicyChange, PolicyRevision, RevisionState
from .proto.gateway.v1.preview_pb2 import Service
from .proto.gateway.v1.profile_pb2 import Profile
from .proto.gateway.v1.proposal_pb2 import Proposal, ProposalChange, ProposalDecision, ProposalState
from .proto.gateway.v1.provider_pb2 import Attachment, Provider
from .proto.gateway.v1.quota_pb2 import Quota
from .proto.gateway.v1.sandbox_pb2 import Mount, Phase, SandboxSpec
from .proto.gateway.v1.sandbox_pb2 import Sandbox as SandboxRecord
from .proto.gateway.v1.template_pb2 import Template
from .proto.gateway.v1.token_pb2 import ServiceToken
from .proto.gateway.v1.workspace_pb2 import Member, Workspace, WorkspaceRole
from .proto.process.v1.files_pb2 import FileEntry, FileKind
from .proto.process.v1.process_pb2 import Exit
from .proto.prover.v1.boundary_pb2 import BoundaryReport

__all__ = [
    "Attachment",
    "BoundaryReport",
    "BoundaryStatus",
    "Event",
    "Exit",
    "FileEntry",
    "FileKind",
    "GatewayStatus",
    "Identity",
    "Level",
    "Member",
    "Mount",
    "Phase",
    "Policy",
    "PolicyChange",
    "PolicyRevision",
    "Profile",
    "Proposal",
    "ProposalChange",
    "ProposalDecision",
    "ProposalState",
    "Provider",
    "Quota",
    "RevisionState",
    "SandboxRecord",
    "SandboxSpec",
    "Service",
    "ServiceToken",
    "Source",
    "Template",
    "Verdict",
    "Workspace",
    "WorkspaceRole",
]
