import { isDeepStrictEqual } from "node:util";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { FailedPreconditionError, hasReason, InvalidArgumentError, type OpenShellError } from "./errors.js";
import {
  type ApproveAllProposalsResponse,
  type Proposal,
  type ProposalChange,
  type ProposalDecision,
  ProposalService,
  ProposalState,
} from "./gen/openshell/gateway/v1/proposal_pb.js";
import { type Listing, type ListOptions, listing } from "./paging.js";
import { type ChangeOptions, inForce } from "./policies.js";
import type { Rpc } from "./rpc/rpc.js";
import { type CallOptions, sleep } from "./rpc/signals.js";
import { child, defined, duration } from "./values.js";

const calls = ProposalService.method;
const POLL_EVERY_MS = 500;
/** None of these stops a review. */
const REFUSALS = [
  "PROPOSAL_SUPERSEDED",
  "PROPOSAL_NOT_APPROVABLE",
  "PROPOSAL_NOT_FOUND",
  "MANAGED_GLOBALLY",
  "OUTSIDE_BOUNDARY",
  "BOUNDARY_UNDECIDED",
];

export interface ApproveOptions extends ChangeOptions {
  /** The rule and its connections end after this long. Without it, the gateway's settings decide. */
  ttlMs?: number | undefined;
}

export interface WatchOptions extends CallOptions {
  /** How often the gateway is asked. 500 by default. Each time counts against the workspace's calls per second. */
  intervalMs?: number | undefined;
}

/** "skip" leaves a proposal to a person. The agent gets a rejection's reason as it is written. */
export type Review = "approve" | "skip" | { approveForMs: number } | { reject: string };

export interface ReviewOptions extends WatchOptions {
  /** Hears of a decision that the gateway turned down. A proposal that has taken another's place is reviewed anew. */
  onRefusal?: ((proposal: Proposal, error: OpenShellError) => void) | undefined;
}

/** The rules that one sandbox asks for. Their strings may come from the workload: escape them on display. */
export class Proposals {
  readonly #rpc: Rpc;
  readonly #parent: string;
  readonly #checkSame: (options: CallOptions) => Promise<unknown>;

  constructor(rpc: Rpc, parent: string, checkSame: (options: CallOptions) => Promise<unknown>) {
    this.#rpc = rpc;
    this.#parent = parent;
    this.#checkSame = checkSame;
  }

  /** Oldest first. Without a state, all. They then count as shown to a reviewer; those of a watch do not. */
  list(options: ListOptions & { state?: ProposalState | undefined } = {}): Listing<Proposal> {
    const { state = ProposalState.UNSPECIFIED } = options;
    return listing(
      options,
      (page) => this.#rpc.call(calls.listProposals, { ...page, parent: this.#parent, state }, options),
      (page) => page.proposals,
    );
  }

  /**
   * Yields each pending proposal, those that wait already included, until the sandbox is deleted. Each comes once, and
   * again if the prover's verdict comes only later, or whenever traffic begins to wait for it.
   */
  async *watch(options: WatchOptions = {}): AsyncGenerator<Proposal, void, undefined> {
    using scope = this.#rpc.scope(options.signal);
    const request = { parent: this.#parent, state: ProposalState.PENDING, peek: true };
    const waiting = listing(
      {},
      (page) => this.#rpc.call(calls.listProposals, { ...page, ...request }, scope),
      (page) => page.proposals,
    );
    try {
      // Only what is pending is kept, and the gateway bounds that.
      for (let seen = new Map<string, Shown>(); ; await sleep(options.intervalMs ?? POLL_EVERY_MS, scope.signal)) {
        const pending = await waiting.toArray();
        const before = seen;
        seen = new Map(pending.map((proposal) => [proposal.id, shown(proposal, before.get(proposal.id))]));
        const fresh = pending.filter(({ id }) => !isDeepStrictEqual(before.get(id), seen.get(id)));
        // Those of a later sandbox of the same name are not this reviewer's to decide.
        if (fresh.length > 0) await this.#checkSame(scope);
        yield* fresh;
      }
    } catch (error) {
      if (!hasReason(error, "SANDBOX_NOT_FOUND")) throw error;
    }
  }

  /** Puts each pending proposal to `decide`, one at a time. Resolves when the sandbox is deleted, the signal fires or the client is closed. */
  async review(decide: (proposal: Proposal) => Review | Promise<Review>, options: ReviewOptions = {}): Promise<void> {
    using scope = this.#rpc.scope(options.signal);
    try {
      for await (const proposal of this.watch({ ...options, signal: scope.signal })) {
        scope.signal.throwIfAborted();
        await this.#carryOut(proposal, await decide(proposal), scope.signal).catch((error) => {
          if (!hasReason(error, ...REFUSALS)) throw error;
          options.onRefusal?.(proposal, error);
        });
      }
    } catch (error) {
      if (error !== scope.signal.reason && !hasReason(error, "SANDBOX_NOT_FOUND")) throw error;
    }
  }

  async #carryOut({ id }: Proposal, review: Review, signal: AbortSignal): Promise<void> {
    if (review === "skip") return;
    if (review === "approve") await this.approve(id, { signal });
    else if (has(review, "reject", "string")) await this.reject(id, review.reject, { signal });
    else if (has(review, "approveForMs", "number")) await this.approve(id, { ttlMs: review.approveForMs, signal });
    else
      throw new InvalidArgumentError('a review must return "approve", "skip", { approveForMs } or { reject: reason }');
  }

  /**
   * Adds the rule to the policy. It fails with the reason PROPOSAL_SUPERSEDED if the findings have grown since they were
   * shown, and with PROPOSAL_NOT_APPROVABLE if someone has rejected it.
   */
  async approve(id: string, options: ApproveOptions = {}): Promise<ProposalChange> {
    const request = { ...lifeOf(options), name: this.#name(id), unlessRejected: true };
    const change = await this.#rpc.call(calls.approveProposal, request, options);
    checkTimed(options, change.proposal);
    return inForce(this.#rpc, this.#parent, change, options);
  }

  /** Rejecting an approved proposal withdraws its rule. */
  async reject(id: string, reason = "", options: ChangeOptions = {}): Promise<ProposalChange> {
    const change = await this.#rpc.call(calls.rejectProposal, { name: this.#name(id), reason }, options);
    return inForce(this.#rpc, this.#parent, change, options);
  }

  /** Approves those with no finding and no flag, as one revision. `includeFlagged` takes the others that a reviewer was shown. */
  async approveAll(options: ApproveOptions & { includeFlagged?: boolean } = {}): Promise<ApproveAllProposalsResponse> {
    const request = { ...lifeOf(options), parent: this.#parent, includeFlagged: options.includeFlagged ?? false };
    const result = await this.#rpc.call(calls.approveAllProposals, request, options);
    if (result.approvedIds.length > 0) checkTimed(options, result);
    return result.approvedIds.length > 0 ? inForce(this.#rpc, this.#parent, result, options) : result;
  }

  /** Forgets the pending ones, and returns how many there were. */
  async clear(options: CallOptions = {}): Promise<number> {
    return (await this.#rpc.call(calls.clearProposals, { parent: this.#parent }, options)).clearedCount;
  }

  /** The decisions so far, oldest first. */
  history(options: ListOptions = {}): Listing<ProposalDecision> {
    return listing(
      options,
      (page) => this.#rpc.call(calls.listProposalDecisions, { ...page, parent: this.#parent }, options),
      (page) => page.decisions,
    );
  }

  #name(id: string): string {
    return child(`${this.#parent}/proposals`, id);
  }
}

/** A callback in plain JavaScript may return anything. */
function has<Key extends string>(
  review: Review,
  key: Key,
  type: string,
): review is Extract<Review, Record<Key, unknown>> {
  return typeof Object(review)[key] === type;
}

function lifeOf({ ttlMs }: ApproveOptions) {
  return defined({ ttl: duration(ttlMs, "ttlMs") });
}

function checkTimed({ ttlMs }: ApproveOptions, approval: { expireTime?: unknown } | undefined): void {
  if (ttlMs !== undefined && !approval?.expireTime) {
    throw new FailedPreconditionError(
      "the gateway is too old for ttlMs, so the approval lasts; reject it, and upgrade",
    );
  }
}

/** How a watch has yielded a proposal so far. */
interface Shown {
  decided: boolean;
  waitEndMs: number;
}

function shown({ assessment, waitEndTime }: Proposal, before: Shown | undefined): Shown {
  return {
    decided: Boolean(before?.decided || assessment?.risk?.decided),
    waitEndMs: Math.max(before?.waitEndMs ?? 0, waitEndTime ? timestampMs(waitEndTime) : 0),
  };
}
