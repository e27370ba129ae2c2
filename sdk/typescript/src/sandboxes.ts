import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { FailedPreconditionError, InvalidArgumentError, OpenShellError } from "./errors.js";
import { RestartPolicy, SandboxService, type SandboxSpecSchema } from "./gen/openshell/gateway/v1/sandbox_pb.js";
import { type Listing, type ListOptions, listing } from "./paging.js";
import type { Rpc } from "./rpc/rpc.js";
import { abortable, type CallOptions, type WaitOptions } from "./rpc/signals.js";
import { type DeleteOptions, OwnedSandbox, Sandbox, START_WITHIN_MS } from "./sandbox.js";
import { type Shape, shapeOf } from "./templates.js";
import { child, defined, duration, type Labels } from "./values.js";

const calls = SandboxService.method;
/** How long a creation that has failed or was aborted waits for its own undoing. */
const UNDO_WITHIN_MS = 10_000;

const restartPolicies = {
  never: RestartPolicy.UNSPECIFIED,
  "on-failure": RestartPolicy.ON_FAILURE,
  always: RestartPolicy.ALWAYS,
};

export interface CreateOptions extends Shape, WaitOptions {
  /** A DNS label of at most 19 characters. By default one is made up. */
  name?: string | undefined;
  /** The main process, whose end is the sandbox's. By default a shell that waits. */
  command?: string[] | undefined;
  /** The name of a template. What it sets may not be set here too. */
  template?: string | undefined;
  driver?: string | undefined;
  /** The text of a policy. By default the image's, or else one with no network. */
  policy?: string | undefined;
  /** The names of providers to attach. */
  providers?: string[] | undefined;
  workdir?: string | undefined;
  labels?: Labels | undefined;
  settings?: Record<string, string> | undefined;
  /** Folders of this machine, read-only and at the same path by default. Only on the local gateway. */
  mounts?: { hostPath: string; path?: string; writable?: boolean }[] | undefined;
  /** It is deleted this long after its creation, even if this program has died. */
  ttlMs?: number | undefined;
  /** It is stopped after this long with no client and no network activity. */
  idleTimeoutMs?: number | undefined;
  /** Traffic that no rule covers waits up to this long for an approval. */
  askTimeoutMs?: number | undefined;
  /** Whether the gateway starts it again when its main process exits. Never by default. */
  restartPolicy?: keyof typeof restartPolicies | undefined;
  /** Any other field of the generated SandboxSpec. */
  spec?: Omit<MessageInitShape<typeof SandboxSpecSchema>, "$typeName" | "$unknown"> | undefined;
}

/** The sandboxes of one workspace. */
export class Sandboxes {
  readonly #rpc: Rpc;
  readonly #parent: string;

  constructor(rpc: Rpc, parent: string) {
    this.#rpc = rpc;
    this.#parent = parent;
  }

  /** Returns a sandbox that is ready. One that does not get there, or is aborted on the way, is deleted again. */
  async create(options: CreateOptions = {}): Promise<OwnedSandbox> {
    using scope = this.#rpc.scope(options.signal);
    scope.within(options.timeoutMs ?? START_WITHIN_MS, "the new sandbox is not ready");
    scope.signal.throwIfAborted();
    const { name: sandboxId, policy, providers, labels, settings } = options;
    const request = defined({ sandboxId, policy, providers, labels, settings, spec: specOf(options) });
    // The signal does not end this call: we could not know whether it had taken effect.
    const creation = this.#rpc
      .call(calls.createSandbox, { ...request, parent: this.#parent, requestId: randomUUID() })
      .then(({ sandbox, warnings }) => {
        if (!sandbox) throw new OpenShellError("the gateway did not say which sandbox it has created");
        return new OwnedSandbox(this.#rpc, sandbox, warnings);
      });
    try {
      const sandbox = await abortable(creation, scope.signal);
      await sandbox.waitUntilReady({ signal: scope.signal, timeoutMs: Number.POSITIVE_INFINITY });
      checkHonoured(options, sandbox);
      return sandbox;
    } catch (error) {
      const undoing = creation.then((sandbox) => sandbox.delete());
      await abortable(undoing, AbortSignal.timeout(UNDO_WITHIN_MS)).catch(() => {}); // the first error says more
      throw error;
    }
  }

  async get(name: string, options: CallOptions = {}): Promise<Sandbox> {
    const request = { name: child(`${this.#parent}/sandboxes`, name) };
    return new Sandbox(this.#rpc, await this.#rpc.call(calls.getSandbox, request, options));
  }

  /** Lists those that have all the labels. */
  list(options: ListOptions & { labels?: Labels | undefined } = {}): Listing<Sandbox> {
    const { labels = {} } = options;
    return listing(
      options,
      (page) => this.#rpc.call(calls.listSandboxes, { ...page, parent: this.#parent, labels }, options),
      (page) => page.sandboxes.map((record) => new Sandbox(this.#rpc, record)),
    );
  }

  /** Returns once it is gone. */
  async delete(name: string, options: DeleteOptions = {}): Promise<void> {
    await (await this.get(name, options)).delete(options);
  }
}

/** An older gateway passes over the fields that it does not know. */
function checkHonoured(options: CreateOptions, { record }: Sandbox): void {
  const honoured = {
    ttlMs: record.expireTime,
    template: record.status?.template,
    restartPolicy: options.restartPolicy === "never" || record.status?.mainStartTime,
  };
  for (const [option, sign] of Object.entries(honoured)) {
    if (options[option as keyof typeof honoured] && !sign) {
      throw new FailedPreconditionError(
        `the gateway is too old for ${option}; restart it with this version, or leave that out`,
      );
    }
  }
}

function specOf(options: CreateOptions) {
  const { command, template, driver, workdir, mounts, ttlMs, idleTimeoutMs, restartPolicy } = options;
  if (restartPolicy !== undefined && !Object.hasOwn(restartPolicies, restartPolicy)) {
    throw new InvalidArgumentError(
      `restartPolicy is one of ${Object.keys(restartPolicies).join(", ")}, not ${restartPolicy}`,
    );
  }
  return {
    ...options.spec,
    ...shapeOf(options),
    ...defined({
      command,
      template,
      driver,
      workdir,
      restartPolicy: restartPolicy && restartPolicies[restartPolicy],
      ttl: duration(ttlMs, "ttlMs"),
      idleTimeout: duration(idleTimeoutMs, "idleTimeoutMs"),
      askTimeout: duration(options.askTimeoutMs, "askTimeoutMs"),
      mounts: mounts?.map(({ hostPath, path, writable = false }) => ({
        hostPath: resolve(hostPath),
        path: path ?? resolve(hostPath),
        writable,
      })),
    }),
  };
}
