import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { Boundary } from "./boundary.js";
import { findTarget, type TargetOptions } from "./connect/target.js";
import { ConfigurationError } from "./errors.js";
import { type EventOptions, readEvents } from "./events.js";
import type { Event } from "./gen/openshell/audit/v1/event_pb.js";
import { BoundaryService } from "./gen/openshell/gateway/v1/boundary_pb.js";
import { GatewayService, type GatewayStatus, type Identity } from "./gen/openshell/gateway/v1/gateway_pb.js";
import { TrailService } from "./gen/openshell/gateway/v1/trail_pb.js";
import type { BoundaryReport } from "./gen/openshell/prover/v1/boundary_pb.js";
import { Profiles, Providers } from "./providers.js";
import { type Method, Rpc } from "./rpc/rpc.js";
import type { CallOptions } from "./rpc/signals.js";
import { Sandboxes } from "./sandboxes.js";
import { Templates } from "./templates.js";
import { Members, Tokens, WorkspaceQuota, Workspaces } from "./tenancy.js";

const RETRY_FOR_MS = 30_000;

export interface ConnectOptions extends TargetOptions, CallOptions {
  /** By default OPENSHELL_WORKSPACE, or else `default`. */
  workspace?: string | undefined;
  /** How long a call is repeated where that is safe. 30 s by default, and zero for never. */
  retryForMs?: number | undefined;
}

/** Connects to the gateway that the openshell command would use, with the same credential, unless the options say otherwise. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const env = { ...(options.env ?? process.env) };
  const { retryForMs = RETRY_FOR_MS } = options;
  if (!(retryForMs >= 0)) throw new ConfigurationError(`retryForMs must be zero or more, not ${retryForMs}`);
  const { dialer, token } = findTarget(options, env);
  const rpc = new Rpc(dialer, token, retryForMs);
  try {
    const client = new Client(rpc, options.workspace ?? (env.OPENSHELL_WORKSPACE || "default"));
    await rpc.connect(options);
    return client;
  } catch (error) {
    rpc.close();
    throw error;
  }
}

/** A gateway, seen from one workspace. */
export class WorkspaceClient {
  readonly workspace: string;
  readonly sandboxes: Sandboxes;
  readonly templates: Templates;
  readonly providers: Providers;
  readonly profiles: Profiles;
  readonly members: Members;
  readonly tokens: Tokens;
  readonly quota: WorkspaceQuota;
  readonly boundary: Boundary;
  readonly globalBoundary: Boundary;
  readonly workspaces: Workspaces;
  readonly #rpc: Rpc;
  readonly #parent: string;

  /** Use `connect`. */
  constructor(rpc: Rpc, workspace: string) {
    // This also keeps out "-", which the API takes for every workspace.
    if (typeof workspace !== "string" || !/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(workspace)) {
      throw new ConfigurationError(
        `a workspace's name has lower-case letters, digits and inner hyphens, unlike ${JSON.stringify(workspace)}`,
      );
    }
    this.workspace = workspace;
    this.#rpc = rpc;
    this.#parent = `workspaces/${workspace}`;
    this.sandboxes = new Sandboxes(rpc, this.#parent);
    this.templates = new Templates(rpc, this.#parent);
    this.providers = new Providers(rpc, this.#parent);
    this.profiles = new Profiles(rpc, this.#parent);
    this.members = new Members(rpc, this.#parent);
    this.tokens = new Tokens(rpc, this.#parent);
    this.quota = new WorkspaceQuota(rpc, this.#parent);
    this.boundary = new Boundary(rpc, this.#parent);
    this.globalBoundary = new Boundary(rpc, "global");
    this.workspaces = new Workspaces(rpc);
  }

  /** The same connection and credential, in another workspace. */
  inWorkspace(name: string): WorkspaceClient {
    return new WorkspaceClient(this.#rpc, name);
  }

  /** The caller, as the gateway has verified them. */
  identity(options: CallOptions = {}): Promise<Identity> {
    return this.call(GatewayService.method.getIdentity, {}, options);
  }

  status(options: CallOptions = {}): Promise<GatewayStatus> {
    return this.call(GatewayService.method.getStatus, {}, options);
  }

  /**
   * Proves whether all that one policy allows, another allows too. Only WITHIN_BOUNDARY is a pass. The rules of the
   * profiles are added to the candidate. For a sandbox, give the `effective` text of its policy.
   */
  checkBoundary(
    candidate: string,
    boundary: string,
    options: CallOptions & { profiles?: string[] } = {},
  ): Promise<BoundaryReport> {
    const request = { parent: this.#parent, candidate, boundary, profiles: options.profiles ?? [] };
    return this.call(BoundaryService.method.checkBoundary, request, options);
  }

  /** Yields the workspace's part of the audit trail, oldest first, or for a platform admin all of it. */
  events(options: EventOptions & { allWorkspaces?: boolean } = {}): AsyncGenerator<Event, void, undefined> {
    const workspace = options.allWorkspaces ? "" : this.#parent;
    return readEvents(options, (query) =>
      this.#rpc.resuming(TrailService.method.exportEvents, () => ({ workspace, query: query() }), options),
    );
  }

  /** Makes any unary call of the generated services, with this client's errors and retries. */
  call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O> & { methodKind: "unary" },
    request: MessageInitShape<I>,
    options: CallOptions = {},
  ): Promise<MessageShape<O>> {
    return this.#rpc.call<I, O>(method, request, options);
  }

  /** The same for a call that answers with a stream. */
  stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O> & { methodKind: "server_streaming" },
    request: MessageInitShape<I>,
    options: CallOptions = {},
  ): AsyncGenerator<MessageShape<O>, void, undefined> {
    return this.#rpc.stream<I, O>(method, request, options);
  }
}

/** Owns the connection, which keeps the program alive only while a call is under way. */
export class Client extends WorkspaceClient implements AsyncDisposable {
  readonly #rpc: Rpc;

  /** Use `connect`. */
  constructor(rpc: Rpc, workspace: string) {
    super(rpc, workspace);
    this.#rpc = rpc;
  }

  /** Ends every call, and the connection. Sandboxes keep running. */
  close(): void {
    this.#rpc.close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.close();
  }
}
