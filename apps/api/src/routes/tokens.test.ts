import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { routes, tokens } from "@baton/store";
import { pino } from "pino";
import { describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../client.ts";
import { FailedLogins } from "../http/failed-logins.ts";
import { startApi } from "../index.ts";
import { TokenRequest } from "../schemas/tokens.ts";
import { type Cluster, eventually, expectProblem, scratchFolder, startCluster, token } from "../testing/cluster.ts";
import { webSpec } from "../testing/script.ts";

async function actAs({ client, url, request }: Cluster, fields: object) {
  const { token: text } = await client.createToken({ name: "ci", role: "deploy", ...fields });
  const send = (method: string, path: string) => request(method, path, undefined, { authorization: `Bearer ${text}` });
  return { text, send, client: new Client({ url, token: text }) };
}

/** The routes that answer anything but 403, for the stack `stack` and its service `web`. */
async function openRoutes(
  { request }: Cluster,
  send: (method: string, path: string) => Promise<Response>,
  stack: string,
) {
  const { paths } = (await (await request("GET", "/v1/openapi.json")).json()) as any;
  const open: string[] = [];
  // These ask the nodes, so volumes.test.ts, which plays one, tries them with each role.
  const asksNodes = /^\/v1\/volumes(\/\{volume\}(\/(backup|restore|operations.*))?)?$/;
  for (const path of Object.keys(paths).filter((one) => !one.endsWith("z") && !asksNodes.test(one))) {
    const filled = path
      .replace("{stack}", stack)
      .replace("{service}", `${stack}_web`)
      .replaceAll(/\{\w+\}/g, "1");
    for (const method of Object.keys(paths[path]).map((one) => one.toUpperCase())) {
      const response = await send(method, `${filled}?wait=0`);
      const isHidden = response.status === 404 && (await response.text()).includes("no service");
      if (response.status !== 403 && !isHidden) open.push(`${method} ${path}`);
    }
  }
  return open;
}

test("a token is stored hashed, shown once, and ends when revoked or expired", async () => {
  const cluster = await startCluster();
  const { text, send, client } = await actAs(cluster, { role: "admin" });
  expect(await client.whoami()).toEqual({ name: "ci", role: "admin", stacks: [], grants: [] });
  const [stored] = await cluster.store.documents.list(tokens);
  const listed = JSON.stringify(await client.tokens());
  expect(JSON.stringify(stored) + listed + cluster.logs.join()).not.toContain(text);
  expect(listed).not.toContain(stored!.hash);

  await cluster.client.revokeToken("ci");
  await expectProblem(send("GET", "/v1/stacks"), 401, "unauthorized");
  const brief = await actAs(cluster, { role: "read", expiresInSeconds: 1 });
  await eventually(async () => expect((await brief.send("GET", "/v1/stacks")).ok).toBe(false));
});

test.each([
  [{ name: "admin", role: "read" }, "server's own token"],
  [{ name: "ci", role: "deploy" }, "expected stacks"],
  [{ name: "ci", role: "deploy", stacks: ["pr-*-*"] }, "a pattern with one '*'"],
  [{ name: "ci", role: "read", stacks: ["shop"] }, "neither stacks nor grants"],
  [{ name: "ci", role: "deploy", stacks: ["shop"], grants: ["root"] }, "expected privileged"],
])("%j is refused", async (body, advice) => {
  const { request } = await startCluster();
  expect((await expectProblem(request("POST", "/v1/tokens", body), 422, "invalid")).detail).toContain(advice);
});

test("a pattern opens the stacks that match it, and no other", async () => {
  const cluster = await startCluster();
  const { send } = await actAs(cluster, { stacks: ["pr-*"] });
  const statusOf = async (method: string, path: string) => (await send(method, `/v1${path}`)).status;
  expect(await statusOf("POST", "/stacks/pr-12/stop?wait=0")).toBe(202);
  expect(await statusOf("POST", "/stacks/prod/stop?wait=0")).toBe(403);
  expect(await statusOf("GET", "/services?stack=pr-12")).toBe(404);
  expect(await statusOf("GET", "/services?stack=prod")).toBe(403);
});

test("a grant that could match nothing is refused", () => {
  const isTaken = (grant: string) =>
    TokenRequest.safeParse({ name: "ci", role: "deploy", stacks: ["shop"], grants: [grant] }).success;
  const wrong = ["port:http", "bind:media", "capability:net_admin", "capability:CAP_CHOWN", "route:https://a.test"];
  const right = ["port:any", "port:80*", "bind:*", "bind:/srv/*", "capability:NET_ADMIN", "route:*.a.test", "secret:A"];
  expect([...wrong, ...right].filter(isTaken)).toEqual(right);
});

test("a read-only token changes nothing, and reaches no token, backup or shell", async () => {
  const cluster = await startCluster();
  await cluster.script.deployed();
  const open = await openRoutes(cluster, (await actAs(cluster, { role: "read" })).send, "shop");
  expect(open).toContain("GET /v1/services/{service}/why");
  expect(open.filter((route) => !route.startsWith("GET") || /tokens|backup|exec/.test(route))).toEqual([]);
});

describe("a deploy token", () => {
  test("reaches nothing of a stack whose name only begins like its own", async () => {
    const cluster = await startCluster();
    await cluster.script.deployed();
    await cluster.script.event("Release 1 began.");
    await cluster.script.task({ containerId: "c1" });
    await cluster.script.node("n1", { state: "lost" });
    const routed = { service: "shop_web", stack: "shop", ports: [], routes: [{ host: "shop.test", tls: "auto" }] };
    await cluster.script.put(routes, "shop_web", routed as never);
    const { send, client } = await actAs(cluster, { stacks: ["sho", "shop_web"] });
    const listsOf = async (caller: Client) => ({
      stacks: await caller.stacks(),
      services: await caller.services(),
      tasks: await caller.tasks(),
      stats: (await caller.stats()).tasks,
      events: (await caller.events()).events,
      certificates: await caller.certificates(),
    });
    const [all, seen] = [await listsOf(cluster.client), await listsOf(client)];
    for (const name of Object.keys(all)) expect([all[name].length, seen[name]], name).toEqual([1, []]);
    const filtered = [...Object.keys(all), "logs", "whoami"].map((name) => `GET /v1/${name}`);
    expect((await openRoutes(cluster, send, "shop")).filter((route) => !filtered.includes(route))).toEqual([]);
    await expectProblem(send("GET", "/v1/logs?stack=shop"), 403, "forbidden");
    await expectProblem(send("GET", "/v1/logs?service=shop_web"), 404, "not-found");
    await expectProblem(send("GET", "/v1/events?stack=shop"), 403, "forbidden");
    await expectProblem(send("GET", "/v1/stacks/%73hop"), 403, "forbidden");
  });

  test("sees none of the tasks that another stack once had under its service's full name", async () => {
    const cluster = await startCluster();
    await cluster.script.deployed();
    await cluster.script.task({ id: "foreign", stack: "other", state: "removed", lastLogs: ["not for shop"] });
    const { client } = await actAs(cluster, { stacks: ["shop"] });
    expect(await client.serviceTasks("shop_web", { history: true })).toMatchObject([{ id: "t1" }]);
  });

  test("hands its limits to the planner with each change, and the secrets that the spec names", async () => {
    const cluster = await startCluster({ BATON_TOKEN: token, BATON_HTTP_PORT: "8000" });
    await cluster.client.putSecret("key", { data: "eA==" });
    const { client } = await actAs(cluster, { stacks: ["shop"], grants: ["devices"] });
    const template = { ...webSpec.template, files: [{ target: "/key", content: { secret: "key" } }] };
    await client.deploy("shop", { spec: { services: { web: { template, externalSecrets: [] } } } }, { wait: 0 });
    expect(await cluster.script.pending()).toMatchObject([
      {
        author: { token: "ci", stacks: ["shop"], confinement: { grants: ["devices"], reservedPorts: [8000] } },
        request: { spec: { services: { web: { externalSecrets: ["key"] } } } },
      },
    ]);
  });
});

describe("wrong tokens", () => {
  test("bar an address from guessing, but not from using a token that cannot be guessed", async () => {
    const cluster = await startCluster();
    const { send } = await actAs(cluster, { role: "read" });
    const guess = (text: string) =>
      cluster.request("GET", "/v1/stacks", undefined, { authorization: `Bearer ${text}` });
    for (let i = 0; i < 20; i++) await expectProblem(guess(`guess-${i}`), 401, "unauthorized");
    await expectProblem(guess("another"), 429, "too-many-attempts");
    expect(Number((await guess(token)).headers.get("retry-after"))).toBeGreaterThan(0);
    expect((await send("GET", "/v1/stacks")).status).toBe(200);
  });

  test("learn nothing of Redis while it is away", async () => {
    const { request, stopRedis, dataDir } = await startCluster();
    await stopRedis();
    const answer = request("GET", "/v1/stacks", undefined, { authorization: "Bearer baton_guess" });
    expect((await expectProblem(answer, 503, "not-ready")).detail).not.toContain(dataDir);
  });

  test("are counted by address, and forgotten after a minute", () => {
    let now = 0;
    const failures = new FailedLogins(() => now);
    for (let i = 0; i < 20; i++) failures.add("a");
    expect([failures.secondsBlocked("a"), failures.secondsBlocked("b")]).toEqual([60, 0]);
    now = 60_000;
    failures.add("a");
    expect(failures.secondsBlocked("a")).toBe(0);
  });
});

test("the API serves TLS, and says what is wrong with its files", async () => {
  const { dataDir } = await startCluster();
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(scratchFolder(), name)) as [string, string];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=baton".split(" ");
  execFileSync("openssl", [...request, "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key], {
    stdio: "ignore",
  });
  const start = (BATON_API_TLS_CERT: string, BATON_API_TLS_KEY?: string) =>
    startApi({
      store: { redisUrl: `unix://${dataDir}/redis.sock`, dataDir },
      env: { BATON_TOKEN: token, BATON_LISTEN: "127.0.0.1:0", BATON_API_TLS_CERT, BATON_API_TLS_KEY },
      log: pino({ level: "silent" }),
    });
  await expect(start(cert)).rejects.toThrow("go together");
  await expect(start(cert, cert)).rejects.toThrow("not a certificate and its key");
  await expect(start(cert, `${key}.missing`)).rejects.toThrow("BATON_API_TLS_KEY names no file");

  const api = await start(cert, key);
  onTestFinished(() => api.stop());
  const options = { ca: readFileSync(cert), headers: { authorization: `Bearer ${token}` } };
  const status = new Promise((resolve) =>
    get(`${api.url}/v1/whoami`, options, (got) => resolve(got.resume().statusCode)),
  );
  expect(await status).toBe(200);
});
