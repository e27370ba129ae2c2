// Runs against a local gateway of its own, which it may kill. It needs the hosts and variables of the shared scenario.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { after, it } from "node:test";
import { connect, type Event, Phase } from "openshell-fence";
import { SandboxService } from "openshell-fence/proto/gateway/v1/sandbox";
import { scratch } from "../support/scratch.js";
import { snapshot } from "../support/snapshot.js";

// Longer than a socket's address can be.
const env = { ...process.env, OPENSHELL_HOME: join(scratch(), "deep".repeat(30)) };
const client = await connect({ env });
const sandbox = await client.sandboxes.create();
const sh = (script: string) => ["sh", "-c", script];
const test = (name: string, run: () => Promise<void>) => it(name, { timeout: 60_000 }, run);
const killGateway = async () => process.kill((await client.status()).pid, "SIGKILL");

after(async () => {
  for await (const left of client.sandboxes.list()) await left.delete();
  client.close();
  execFileSync("openshell", ["gateway", "stop"], { env });
});

test("a command and a followed trail lose and repeat nothing when the gateway is killed", async () => {
  const followed: Event[] = [];
  const following = (async () => {
    for await (const event of sandbox.events({ follow: true })) {
      followed.push(event);
      if (event.detail.case === "process" && event.detail.value.name.endsWith("uname")) return;
    }
  })();
  const data = randomBytes(12 << 20);
  async function* stdin() {
    yield data.subarray(0, 4 << 20);
    await killGateway();
    yield data.subarray(4 << 20, 8 << 20);
    await killGateway();
    yield data.subarray(8 << 20);
  }
  const result = await sandbox.exec(sh("echo ran >>runs; cat; cat runs >&2"), { stdin: stdin() });
  assert.deepEqual([result.exitCode, result.stderr, result.stdoutBytes.equals(data)], [0, "ran\n", true]);

  await sandbox.exec(["uname"]);
  await following;
  const stored = [];
  for await (const event of sandbox.events()) stored.push(event.record?.uid);
  assert.deepEqual(
    followed.map(({ record }) => record?.uid),
    stored.slice(0, followed.length),
  );
});

test("a signal that is sent while the gateway is away arrives", async () => {
  await using sleeper = await sandbox.spawn(["sleep", "600"]);
  await killGateway();
  sleeper.kill("SIGUSR1");
  assert.equal((await sleeper.wait()).exitCode, 138);
});

test("unread output holds a program back, but not its other stream", async () => {
  await using both = await sandbox.spawn(sh("yes | head -c 980000 >&2; yes | head -c 3000000"));
  assert.equal((await buffer(both.stdout)).length, 3_000_000);
  assert.equal((await buffer(both.stderr)).length, 980_000);

  await using flood = await sandbox.spawn(sh("yes | head -c 20000000"));
  while (flood.stdout.readableLength < 1 << 19) await sandbox.execStatus(flood.id);
  await sandbox.exec(sh("yes | head -c 20000000"));
  assert.ok(flood.stdout.readableLength <= 2 << 20, `${flood.stdout.readableLength} bytes are held`);
  flood.stdout.destroy();
  assert.equal((await flood.wait()).exitCode, 0);
});

test("exec bounds its output, and minds only its input's source", async () => {
  await assert.rejects(sandbox.exec(["yes"], { maxBytes: 1000 }), { reason: "OUTPUT_TOO_LARGE" });
  function* endless() {
    for (;;) yield Buffer.alloc(1 << 16, "y");
  }
  assert.equal((await sandbox.exec(["head", "-c", "2"], { stdin: endless() })).stdout, "yy");
  await assert.rejects(sandbox.exec(["cat"], { stdin: fs.createReadStream(join(scratch(), "absent")) }), {
    code: "ENOENT",
  });
  await assert.rejects(sandbox.exec(["sleep", "600"], { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  await assert.rejects(sandbox.exec("ls -l" as never), { kind: "invalid_argument" });
  await assert.rejects(sandbox.exec(["true"], { timeoutMs: 0 }), { kind: "invalid_argument" });
  assert.equal((await sandbox.exec(["absent"])).exitCode, 127);
});

test("a terminal has its size", async () => {
  await using shell = await sandbox.spawn(sh("stty size; read _; stty size"), { terminal: { rows: 24, columns: 80 } });
  assert.match(String(await once(shell.stdout, "data")), /^24 80/);
  const rest = text(shell.stdout);
  shell.resize({ rows: 50, columns: 120 });
  await shell.write("\n");
  assert.match(await rest, /50 120/);
});

test("a command with an id is run once, and can be joined", async () => {
  const argv = sh("echo ran >>detached; cat detached; exit 4");
  await sandbox.spawnDetached(argv, { id: "job" });
  await sandbox.spawnDetached(argv, { id: "job" });
  await using joined = await sandbox.attach({ id: "job", offset: 1 });
  assert.deepEqual([await text(joined.stdout), (await joined.wait()).exitCode], ["an\n", 4]);
  assert.equal((await sandbox.execStatus("job")).exit?.code, 4);
  await assert.rejects(sandbox.execStatus("unknown"), { kind: "not_found" });
});

test("the main process can be joined", async () => {
  await using own = await client.sandboxes.create({ command: sh("read word; echo $word!") });
  await using main = await own.attach();
  main.stdin.end("hi\n");
  assert.equal(await text(main.stdout), "hi!\n");
  assert.deepEqual([await own.wait(), own.phase], [0, Phase.COMPLETED]);
});

test("a sandbox that cannot start is not left behind, and a handle deletes only its own", async () => {
  await assert.rejects(client.sandboxes.create({ name: "again", command: ["/absent"] }), {
    kind: "sandbox_failed",
    message: /absent/,
  });
  const first = await client.sandboxes.create({ name: "again" });
  await first.delete();
  await using second = await client.sandboxes.create({ name: "again" });
  await first.delete();
  await assert.rejects(client.sandboxes.create({ name: "again" }), { kind: "already_exists" });
  for (const act of ["refresh", "stop", "start"] as const) await assert.rejects(first[act](), { kind: "not_found" });
  assert.equal((await second.refresh()).status?.phase, Phase.READY);
});

test("a sandbox takes its template's shape", async () => {
  await client.templates.create("small", { env: { SIZE: "small" }, labels: { tier: "free" } });
  assert.equal((await client.templates.get("small")).env.SIZE, "small");
  const count = async (tier: string) => (await client.templates.list({ labels: { tier } }).toArray()).length;
  assert.deepEqual([await count("free"), await count("paid")], [1, 0]);
  await using shaped = await client.sandboxes.create({ template: "small" });
  await client.templates.delete("small");
  assert.equal((await shaped.exec(["printenv", "SIZE"])).stdout, "small\n");
  await assert.rejects(client.templates.get("small"), { kind: "not_found" });
});

test("a main process that fails is started again", async () => {
  await using flaky = await client.sandboxes.create({
    command: sh("test -e ran && exec sleep 600; touch ran; exit 1"),
    restartPolicy: "on-failure",
  });
  for await (const { status } of flaky.watch()) {
    if (status?.phase === Phase.READY && status.restartCount > 0) break;
  }
  assert.equal(flaky.record.status?.restartCount, 1n);
});

test("a new key is in force when update returns", async () => {
  const { profiles, providers } = client;
  await profiles.add(process.env.SCENARIO_PROFILE ?? "");
  await profiles.update("api", (await profiles.get("api")).document.replace("API\n", "New\n"));
  assert.ok((await profiles.list()).some(({ document }) => document.includes("New\n")));
  await providers.create("mine", { profile: "api", credentials: { API_KEY: "an-old-key" } });
  await using own = await client.sandboxes.create({ providers: ["mine"] });
  assert.deepEqual(await own.providers.list(), [await providers.get("mine")]);
  const fetch = sh('curl -s -H "Authorization: Bearer $API_KEY" https://api.example.com/');
  assert.equal((await own.exec(fetch)).stdout, "hello\n");
  await providers.update("mine", { credentials: { API_KEY: process.env.SCENARIO_KEY ?? "" } });
  assert.equal((await own.exec(fetch)).stdout, "key accepted\n");
});

test("proposals in bulk, and the trail that they leave", async () => {
  const own = await client.sandboxes.create();
  const { proposals, policy } = own;
  const fetch = async (host: string) => (await own.exec(["curl", "-fs", `https://${host}.example.com/`])).stdout;
  assert.equal(await fetch("one"), "");
  const { approvedIds } = await proposals.approveAll();
  assert.equal(await fetch("one"), "hello\n");
  await fetch("two");
  const [first, second] = await proposals.list().toArray();
  assert.deepEqual([approvedIds, second?.ruleName], [[first?.id], "allow_two_example_com_443"]);
  assert.equal(await proposals.clear(), 1);
  assert.deepEqual(
    (await proposals.history({ pageSize: 1 }).toArray()).map(({ action }) => action),
    ["approved", "cleared"],
  );
  await policy.update({ removeEndpoints: ["one.example.com:443"], validateOnly: true });
  assert.match((await policy.get()).base, /one\.example/);
  assert.doesNotMatch((await policy.get({ version: 1 })).base, /one\.example/);

  const hosts = ["two.example.com"];
  const [streamed, exported] = [new Set(), new Set()];
  const request = { name: own.record.name, query: { filter: { hosts } } };
  for await (const { events } of client.stream(SandboxService.method.readSandboxEvents, request)) {
    for (const { record } of events) streamed.add(record?.uid);
  }
  for await (const { record } of client.events({ hosts })) exported.add(record?.uid);
  assert.notEqual(streamed.size, 0);
  assert.deepEqual(exported, streamed);

  await client.sandboxes.delete(own.name);
  await assert.rejects(own.refresh(), { kind: "not_found" });
});

test("workspaces and tokens are listed", async () => {
  await using admin = await connect({ gateway: "prod", workspace: "listed" });
  await admin.workspaces.create("listed", { labels: { for: "listing" } });
  const { token } = await admin.tokens.create("ci");
  assert.deepEqual(await admin.tokens.list().toArray(), [token]);
  const found = await admin.workspaces.list({ labels: { for: "listing" } }).toArray();
  assert.deepEqual(found, [await admin.workspaces.get("listed")]);
  await admin.workspaces.delete("listed");
});

test("a service's URL leads to its port", async () => {
  const { services, files } = sandbox;
  await files.write("site/index.html", "preview");
  await using server = await sandbox.spawn([
    "python3",
    "-u",
    "-m",
    "http.server",
    "8123",
    "-b",
    "127.0.0.1",
    "-d",
    "site",
  ]);
  await once(server.stdout, "data");
  const { url } = await services.expose(8123, { name: "site" });
  const { host, port } = new URL(url);
  const [reply] = await once(http.get({ host: "127.0.0.1", port, headers: { host }, agent: false }), "response");
  assert.equal(await text(reply), "preview");
  assert.deepEqual(
    (await services.list().toArray()).map(({ serviceId }) => serviceId),
    ["site"],
  );
  assert.equal((await services.ticket("site")).url, url);
  await services.delete("site");
  await assert.rejects(services.get("site"), { kind: "not_found" });
});

test("files", async () => {
  const { files } = sandbox;
  const data = randomBytes(3 << 20);
  await files.write("new/big", data, { mode: 0o600 });
  assert.ok((await buffer(files.createReadStream("new/big"))).equals(data));
  await assert.rejects(files.read("new/big", { maxBytes: 10 }), { reason: "OUTPUT_TOO_LARGE" });
  await assert.rejects(files.download("new", scratch(), { maxBytes: 10 }), { reason: "OUTPUT_TOO_LARGE" });
  function* broken() {
    yield "half";
    throw new RangeError("the source failed");
  }
  await assert.rejects(files.write("new/big", broken()), RangeError);
  assert.deepEqual(await files.stat("new/big").then(({ kind, mode, size }) => [kind, mode, size]), [
    "file",
    0o600,
    data.length,
  ]);

  await files.mkdir("made/a/b");
  assert.deepEqual(
    (await files.list("made")).map(({ name, kind }) => [name, kind]),
    [["a", "folder"]],
  );
  await assert.rejects(files.download("made", scratch(), { maxBytes: 10_000 }), { reason: "OUTPUT_TOO_LARGE" });
  await assert.rejects(files.remove("made"), { reason: "FILE_FAILED" });
  await files.remove("made", { recursive: true });
  await assert.rejects(files.stat("made"), { kind: "not_found", message: /made/ });
  await assert.rejects(files.write("/etc/new", data), { kind: "permission_denied" });
  await assert.rejects(files.download("/etc", scratch()), { reason: "OUTSIDE_WORKDIR" });
  await assert.rejects(files.upload(join(scratch(), "absent")), { code: "ENOENT" });
});

test("slips are named before anything runs", async () => {
  await assert.rejects(sandbox.exec([], { stdin: "touch ran" }), { message: /name a program/ });
  await assert.rejects(sandbox.files.write("ran", "", { mode: 755 }), { kind: "invalid_argument", message: /not 755/ });
  await assert.rejects(sandbox.files.stat("ran"), { kind: "not_found" });
});

test("a tree comes back as it went", async () => {
  const from = scratch({ "a/b/text": "text", "a/empty": "" });
  fs.writeFileSync(Buffer.from(`${from}/a/\xff`, "latin1"), randomBytes(3 << 20), { mode: 0o750 });
  fs.symlinkSync("b/text", join(from, "a/link"));
  fs.utimesSync(join(from, "a/b/text"), 1e9, 1e9);
  const to = join(scratch(), "to");
  await sandbox.files.upload(from, ".", { name: "tree" });
  await sandbox.files.download("tree", to);
  assert.deepEqual(snapshot(to), snapshot(from));
  assert.equal(fs.statSync(join(to, "a/b/text")).mtimeMs, 1e12);
});

const reaching = (host: string) =>
  `version: 1\nnetwork_policies:\n  web: {binaries: [{path: /usr/bin/curl}], endpoints: [{host: ${host}, port: 443}]}\n`;

test("a boundary refuses a wider policy, and a stale revision is not overwritten", async () => {
  await using box = await client.sandboxes.create({ policy: reaching("a.example.com") });
  const { outside } = await client.boundary.set(reaching("b.example.com"));
  try {
    assert.ok(outside.some(({ sandbox }) => sandbox === box.record.name));
    assert.equal((await client.globalBoundary.get()).boundary, undefined);
    await box.policy.set(reaching("b.example.com"), { ifRevision: 1 });
    await assert.rejects(box.policy.set(reaching("c.example.com")), { reason: "OUTSIDE_BOUNDARY" });
  } finally {
    assert.ok((await client.boundary.delete()).deleted);
  }
  await assert.rejects(box.policy.set(reaching("c.example.com"), { ifRevision: 1 }), {
    reason: "STALE_POLICY_REVISION",
  });
  assert.match((await box.policy.set(reaching("c.example.com"), { validateOnly: true })).policy, /c\.example/);
  assert.equal((await box.policy.get()).revision?.version, 2n);
});

test("a reviewer answers a waiting request with a grant that expires", async () => {
  await using box = await client.sandboxes.create({ askTimeoutMs: 30_000 });
  const over = new AbortController();
  const reviewing = box.proposals.review(() => ({ approveForMs: 1_800_000 }), { signal: over.signal });
  assert.equal((await box.exec(["curl", "-sS", "https://api.example.com/"])).exitCode, 0);
  over.abort();
  await reviewing;
  const [approved] = await box.proposals.list().toArray();
  assert.ok(Math.abs(Number(approved?.expireTime?.seconds) - Number(approved?.decideTime?.seconds) - 1800) < 10);
});
