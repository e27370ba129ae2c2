import {
  BoundaryService,
  type BoundaryStatus,
  type DeleteBoundaryResponse,
} from "./gen/openshell/gateway/v1/boundary_pb.js";
import type { Rpc } from "./rpc/rpc.js";
import type { CallOptions } from "./rpc/signals.js";

const calls = BoundaryService.method;

/**
 * The ceiling of a workspace's policies, or of the whole gateway's. Both bind. A change that would leave one fails
 * with the reason OUTSIDE_BOUNDARY or, if the prover could not tell, BOUNDARY_UNDECIDED.
 */
export class Boundary {
  readonly #rpc: Rpc;
  readonly #scope: string;

  constructor(rpc: Rpc, scope: string) {
    this.#rpc = rpc;
    this.#scope = scope;
  }

  /** Takes the text of a policy. The result lists the sandboxes that are already outside it. */
  set(policy: string, options: CallOptions = {}): Promise<BoundaryStatus> {
    return this.#rpc.call(calls.setBoundary, { scope: this.#scope, policy }, options);
  }

  /** Its `boundary` is undefined if there is none. */
  get(options: CallOptions = {}): Promise<BoundaryStatus> {
    return this.#rpc.call(calls.getBoundary, { scope: this.#scope }, options);
  }

  /** Its `deleted` is false if there was none. */
  delete(options: CallOptions = {}): Promise<DeleteBoundaryResponse> {
    return this.#rpc.call(calls.deleteBoundary, { scope: this.#scope }, options);
  }
}
