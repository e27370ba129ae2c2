import { FailedPreconditionError, hasReason, InvalidArgumentError, NotInForceError } from "./errors.js";
import {
  type Policy,
  type PolicyChange,
  type PolicyRevision,
  PolicyService,
  RevisionState,
} from "./gen/openshell/gateway/v1/policy_pb.js";
import { type Listing, type ListOptions, listing } from "./paging.js";
import type { Rpc } from "./rpc/rpc.js";
import type { CallOptions, WaitOptions } from "./rpc/signals.js";
import { count, defined } from "./values.js";

const calls = PolicyService.method;
const LOAD_WITHIN_MS = 60_000;

export interface ChangeOptions extends WaitOptions {
  /** Whether to return only once the sandbox enforces the change. True by default. */
  wait?: boolean | undefined;
}

export interface SetPolicyOptions extends ChangeOptions {
  /** It fails, with the reason STALE_POLICY_REVISION, unless this is still the latest version. */
  ifRevision?: number | bigint | undefined;
  /** Returns the result and stores nothing. */
  validateOnly?: boolean | undefined;
}

/** The strings have the syntax of the flags of `openshell policy update`. */
export interface PolicyEdit {
  addEndpoints?: string[];
  binaries?: string[];
  anyBinary?: boolean;
  ruleName?: string;
  addAllow?: string[];
  addDeny?: string[];
  endpointPath?: string;
  removeEndpoints?: string[];
  removeRules?: string[];
  /** Returns the result and stores nothing. */
  validateOnly?: boolean;
}

/** One sandbox's policy. Policies are texts, in YAML or JSON. */
export class SandboxPolicy {
  readonly #rpc: Rpc;
  readonly #scope: string;

  constructor(rpc: Rpc, scope: string) {
    this.#rpc = rpc;
    this.#scope = scope;
  }

  /** Without a version, the one that applies now. */
  async get(options: CallOptions & { version?: number | bigint; includeGrants?: boolean } = {}): Promise<Policy> {
    const wanted = defined({ version: count(options.version, "version"), includeGrants: options.includeGrants });
    return this.#rpc.call(calls.getPolicy, { ...wanted, scope: this.#scope }, options);
  }

  async set(policy: string, options: SetPolicyOptions = {}): Promise<PolicyChange> {
    const terms = defined({ ifRevision: count(options.ifRevision, "ifRevision"), validateOnly: options.validateOnly });
    if (terms.ifRevision !== undefined || terms.validateOnly) await this.#checkConditionsKnown(options);
    const change = await this.#rpc.call(calls.setPolicy, { ...terms, scope: this.#scope, policy }, options);
    return options.validateOnly ? change : inForce(this.#rpc, this.#scope, change, options);
  }

  /** An older gateway would store a policy whatever the condition. This one is invalid, so only a newer refuses it for its revision. */
  async #checkConditionsKnown(options: CallOptions): Promise<void> {
    const probe = { scope: this.#scope, policy: "version: 0", ifRevision: 2n ** 63n - 1n, validateOnly: true };
    try {
      await this.#rpc.call(calls.setPolicy, probe, options);
    } catch (error) {
      if (hasReason(error, "STALE_POLICY_REVISION")) return;
      if (!(error instanceof InvalidArgumentError)) throw error;
    }
    throw new FailedPreconditionError("the gateway is too old for ifRevision and validateOnly; upgrade it");
  }

  /** Edits the network rules, as one revision. */
  async update(edit: PolicyEdit, options: ChangeOptions = {}): Promise<PolicyChange> {
    const change = await this.#rpc.call(calls.updatePolicy, { ...edit, scope: this.#scope }, options);
    return edit.validateOnly ? change : inForce(this.#rpc, this.#scope, change, options);
  }

  /** Newest first. */
  revisions(options: ListOptions = {}): Listing<PolicyRevision> {
    return listing(
      options,
      (page) => this.#rpc.call(calls.listPolicyRevisions, { ...page, scope: this.#scope }, options),
      (page) => page.revisions,
    );
  }
}

/** Waits for a change's revision, and notes the outcome in it. */
export async function inForce<Change extends { revision?: PolicyRevision | undefined; warnings?: string[] }>(
  rpc: Rpc,
  sandbox: string,
  change: Change,
  options: ChangeOptions,
): Promise<Change> {
  const stored = change.revision?.version;
  if (!stored || options.wait === false) return change;
  using scope = rpc.scope(options.signal);
  scope.within(
    options.timeoutMs ?? LOAD_WITHIN_MS,
    `policy version ${stored} is stored, but the sandbox has not loaded it`,
  );
  try {
    // If a later revision takes its place before it has loaded, that is the one to wait for.
    for (let version = stored; ; version++) {
      const { revision, activeVersion, warnings } = await rpc.call(
        calls.waitPolicyRevision,
        { scope: sandbox, version },
        scope,
      );
      if (revision?.state === RevisionState.FAILED) {
        throw new NotInForceError(`policy version ${version} is stored, but failed to load: ${revision.loadError}`);
      }
      if (revision && version === stored) change.revision = revision;
      if (activeVersion < version) continue;
      change.warnings?.push(...warnings);
      return change;
    }
  } catch (error) {
    if (!hasReason(error, "SANDBOX_NOT_RUNNING", "MANAGED_GLOBALLY")) throw error;
    change.warnings?.push(error.message);
    return change;
  }
}
