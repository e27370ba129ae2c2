// What may be tried again, and for how long.
import { RateLimitedError, UnauthenticatedError, UnavailableError } from "../errors.js";
import { sleep } from "./signals.js";

const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 1000;

/** How long a stream that has worked is opened again. A sandbox waits as long for the client of a command. */
export const RESUME_WITHIN_MS = 60_000;

/** Growing pauses, up to a time limit. */
export class Backoff {
  readonly #until: number;
  #pause = FIRST_PAUSE_MS;

  constructor(withinMs: number) {
    this.#until = performance.now() + withinMs;
  }

  get leftMs(): number {
    return this.#until - performance.now();
  }

  /** Pauses, or throws the error if the time is up. */
  async after(error: unknown, signal?: AbortSignal): Promise<void> {
    if (this.leftMs <= 0) throw error;
    await sleep((this.#pause * (1 + Math.random())) / 2, signal);
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
  }
}

/** Whether a new stream may fare better. A rate limit is likely when all of a lost gateway's clients come back at once. */
export function mayPass(error: unknown): boolean {
  return error instanceof UnavailableError || error instanceof RateLimitedError;
}

/** Whether a stream that has worked is worth opening again. One ends with its token, and the next asks for a new one. */
export function isBreak(error: unknown): boolean {
  return error instanceof UnavailableError || error instanceof UnauthenticatedError;
}

/** The gateway refuses a call over the rate before it does anything for it, so any call can be repeated then. */
export function isRepeatable(error: unknown, method: string, request: object): boolean {
  if (error instanceof RateLimitedError) return true;
  if (!(error instanceof UnavailableError)) return false;
  return /^(Get|List|Wait|Check|Verify)[A-Z]/.test(method) || repeatable.has(method) || isPinned(method, request);
}

// A repeat of these has the effect of one call.
const repeatable = new Set(["ApproveProposal", "AttachProvider", "DetachProvider", "SetBoundary"]);

/** An id keeps a repeat from making a second sandbox, or deleting a later one of the same name. */
function isPinned(method: string, request: { requestId?: unknown; uid?: unknown }): boolean {
  return Boolean((method === "CreateSandbox" && request.requestId) || (method === "DeleteSandbox" && request.uid));
}
