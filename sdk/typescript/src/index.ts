/**
 * The TypeScript client of an OpenShell gateway. Start with {@link connect}.
 *
 * Calls take short names and return the generated messages, which are all under `openshell-fence/proto/`.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
/// <reference types="node" preserve="true" />

export type { Boundary } from "./boundary.js";
export { type Client, type ConnectOptions, connect, type WorkspaceClient } from "./client.js";
export { clientCredentials, type OidcClient } from "./connect/oidc.js";
export {
  AlreadyExistsError,
  CancelledError,
  ConfigurationError,
  DeadlineExceededError,
  type ErrorKind,
  FailedPreconditionError,
  InvalidArgumentError,
  NotFoundError,
  NotInForceError,
  OpenShellError,
  PermissionDeniedError,
  QuotaExceededError,
  RateLimitedError,
  SandboxFailedError,
  UnauthenticatedError,
  UnavailableError,
} from "./errors.js";
export type { EventOptions } from "./events.js";
export type { AttachOptions, Data, ExecOptions, ExecResult, SpawnOptions } from "./exec/commands.js";
export type { ExitStatus, Process, SignalName } from "./exec/process.js";
export type { FileInfo, Files, ReadOptions, UploadOptions, WriteOptions } from "./files/files.js";
export { type Event, Level, Severity, Source, Verdict } from "./gen/openshell/audit/v1/event_pb.js";
export type { BoundaryStatus } from "./gen/openshell/gateway/v1/boundary_pb.js";
export {
  type Policy,
  type PolicyChange,
  type PolicyRevision,
  RevisionState,
} from "./gen/openshell/gateway/v1/policy_pb.js";
export {
  type Proposal,
  type ProposalChange,
  ProposalSource,
  ProposalState,
} from "./gen/openshell/gateway/v1/proposal_pb.js";
export {
  type Attachment,
  Attachment_State as AttachmentState,
  type Provider,
} from "./gen/openshell/gateway/v1/provider_pb.js";
export { Lifetime, Phase, type Sandbox as SandboxRecord } from "./gen/openshell/gateway/v1/sandbox_pb.js";
export { type Member, type Workspace, WorkspaceRole } from "./gen/openshell/gateway/v1/workspace_pb.js";
export { type BoundaryReport, BoundaryReport_Result as BoundaryResult } from "./gen/openshell/prover/v1/boundary_pb.js";
export type { Listing, ListOptions } from "./paging.js";
export type { ChangeOptions, PolicyEdit, SandboxPolicy, SetPolicyOptions } from "./policies.js";
export type { ApproveOptions, Proposals, Review, ReviewOptions, WatchOptions } from "./proposals.js";
export type { Profiles, ProviderOptions, Providers, ProviderValues, SandboxProviders } from "./providers.js";
export type { TokenSource } from "./rpc/rpc.js";
export type { CallOptions, WaitOptions } from "./rpc/signals.js";
export type { DeleteOptions, OwnedSandbox, Sandbox } from "./sandbox.js";
export type { CreateOptions, Sandboxes } from "./sandboxes.js";
export type { ExposeOptions, Services } from "./services.js";
export type { TemplateOptions, Templates } from "./templates.js";
export type { Members, QuotaLimits, Role, TokenOptions, Tokens, WorkspaceQuota, Workspaces } from "./tenancy.js";
export { shortName } from "./values.js";
