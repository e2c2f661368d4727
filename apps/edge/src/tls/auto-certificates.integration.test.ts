import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { Daemon, freePort, scratchFolder, sleep, until } from "@baton/infra/bed";
import { certificates, retryCertificate } from "@baton/store";
import { beforeAll, expect, test } from "vitest";
import { makeCertificate } from "../testing/certificates.ts";
import { request } from "../testing/clients.ts";
import { startCluster } from "../testing/cluster.ts";
import { routed } from "../testing/edge.ts";
import { httpTask } from "../testing/tasks.ts";

/** Stands in front of Pebble, to add what Debian's lacks: renewal information, and a rate limit. */
async function startFront(port, { cert, key }) {
  const front = { port: await freePort(), window: undefined, retryAfter: undefined, asked: [], replaced: [] };
  const serve = async (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const body = Buffer.concat(await incoming.toArray());
    if (path.startsWith("/renewal/")) {
      front.asked.push(path.slice("/renewal/".length));
      return response.writeHead(200, { "retry-after": "7200" }).end(JSON.stringify({ suggestedWindow: front.window }));
    }
    if (path === "/order-plz") {
      if (front.retryAfter) {
        const limited = { "retry-after": front.retryAfter, "content-type": "application/problem+json" };
        return response.writeHead(429, limited).end(JSON.stringify({ detail: "too many orders" }));
      }
      front.window = undefined;
      front.replaced.push(JSON.parse(Buffer.from(JSON.parse(body).payload, "base64url")).replaces);
    }
    const answer = await request(port, { secure: true, rejectUnauthorized: false, method, path, headers, body });
    const renewalInfo = `https://${headers.host}/renewal`;
    if (path === "/dir") response.end(JSON.stringify({ ...JSON.parse(answer.text), renewalInfo }));
    else response.writeHead(answer.status, answer.headers).end(answer.text, "latin1");
  };
  createServer({ cert, key }, (incoming, response) => void serve(incoming, response))
    .listen(front.port, "127.0.0.1")
    .unref();
  return front;
}

/** Pebble, with a name server that sends every name to this host. It asks for challenges on `httpPort`. */
async function startAuthority() {
  const folder = scratchFolder("pebble");
  const [port, management, httpPort, dns, dnsManagement] = [
    await freePort(),
    await freePort(),
    await freePort(),
    await freePort(),
    await freePort(),
  ];
  const { cert, key } = makeCertificate("pebble", "IP:127.0.0.1");
  const file = (name, text) => (writeFileSync(join(folder, name), text), join(folder, name));
  const pebble = {
    listenAddress: `127.0.0.1:${port}`,
    managementListenAddress: `127.0.0.1:${management}`,
    certificate: file("cert.pem", cert),
    privateKey: file("key.pem", key),
    httpPort,
    tlsPort: httpPort,
  };
  const only = ["-http01", "", "-https01", "", "-tlsalpn01", "", "-defaultIPv6", "", "-defaultIPv4", "127.0.0.1"];
  const names = new Daemon("names", [
    "pebble-challtestsrv",
    ...only,
    "-dns01",
    `127.0.0.1:${dns}`,
    "-management",
    `127.0.0.1:${dnsManagement}`,
  ]);
  const daemon = new Daemon(
    "pebble",
    ["pebble", "-config", file("pebble.json", JSON.stringify({ pebble })), "-dnsserver", `127.0.0.1:${dns}`],
    {
      PEBBLE_VA_NOSLEEP: "1",
      PEBBLE_AUTHZREUSE: "0",
      PEBBLE_WFE_NONCEREJECT: "0",
    },
  );
  const root = await daemon.unlessEnded(
    until("pebble", () => request(management, { secure: true, ca: cert, path: "/roots/0" })),
  );
  await names.unlessEnded(until("its name server", () => request(dnsManagement)));
  const front = await startFront(port, { cert, key });
  return {
    front,
    httpPort,
    root: root.text,
    env: { BATON_ACME_DIRECTORY: `https://127.0.0.1:${front.port}/dir`, NODE_EXTRA_CA_CERTS: pebble.certificate },
    orders: () => daemon.output().match(/Added order/g)?.length ?? 0,
    breakName: (host) =>
      request(dnsManagement, { method: "POST", path: "/set-servfail", body: JSON.stringify({ host }) }),
    mendName: (host) =>
      request(dnsManagement, { method: "POST", path: "/clear-servfail", body: JSON.stringify({ host }) }),
  };
}

let authority;
beforeAll(async () => void (authority = await startAuthority()));

/** Two edges, of which the authority asks only the first. */
async function startEdges(host) {
  const cluster = await startCluster();
  const ports = [await freePort(), await freePort()];
  const httpPorts = [authority.httpPort, await freePort()];
  const edges = ports.map((port, i) =>
    cluster.serve({ ...authority.env, BATON_HTTP_PORT: `${httpPorts[i]}`, BATON_HTTPS_PORT: `${port}` }),
  );
  await cluster.edges("both edges", (live) => live.length === 2);
  await cluster.write({ routes: [routed([await httpTask()], { host, tls: "auto" })] });
  const ask = (port, options = {}) =>
    request(port, { secure: true, ca: authority.root, headers: { host }, ...options });
  return {
    cluster,
    edges,
    ports,
    ask,
    serials: () => Promise.all(ports.map(async (port) => (await ask(port)).certificate.serialNumber)),
    record: () => cluster.store.documents.get(certificates, host),
    edit: (change) =>
      cluster.store.documents.transact(async (transaction) =>
        transaction.put(certificates, host, change(await transaction.get(certificates, host))),
      ),
  };
}

test("one order gives every edge a trusted certificate, and the authority's advice brings its renewal", async () => {
  const before = authority.orders();
  const { serials, record, edit } = await startEdges("shop.test");
  const [first, second] = await until("a certificate on both", serials);
  expect([second, authority.orders() - before]).toEqual([first, 1]);
  const { issued } = await record();
  expect(JSON.stringify(issued)).not.toContain("PRIVATE KEY");
  expect(issued.renewAt).toBeGreaterThan(Date.now());
  expect(issued.renewAt).toBeLessThan(issued.expiresAt);

  const { front } = authority;
  const text = execFileSync("openssl", ["x509", "-noout", "-ext", "authorityKeyIdentifier"], { input: issued.chain });
  const keyId = Buffer.from(/[\dA-F:]{59}/.exec(text)[0].replaceAll(":", ""), "hex");
  const id = `${keyId.toString("base64url")}.${Buffer.from(first, "hex").toString("base64url")}`;
  await until("a question about its renewal", () => front.asked.length > 0);
  expect(front.asked).toEqual([id]);
  const advise = (start, end) => {
    front.window = { start: new Date(start).toISOString(), end: new Date(end).toISOString() };
    return edit((stored) => ({ ...stored, issued: { ...stored.issued, advice: { askAt: 0 } } }));
  };
  const tomorrow = Date.now() + 86_400_000;
  await advise(tomorrow, tomorrow + 1000);
  const advised = await until("the advice", async () => (await record()).issued.advice.start && record());
  expect(advised.issued.renewAt - tomorrow).toSatisfy((ms) => ms >= 0 && ms < 1000);
  expect(advised.issued.advice.askAt - Date.now()).toSatisfy((ms) => ms > 3_600_000 && ms < 7_300_000);

  // A window in the past is how an authority announces a revocation.
  await advise(Date.now() - 2000, Date.now() - 1000);
  await until("a new certificate on both", async () => !(await serials()).includes(first));
  expect([authority.orders() - before, front.replaced]).toEqual([2, [undefined, id]]);
  // The window is still in the past, so asking about the new one now would order a third.
  const renewed = (await record()).issued;
  expect([renewed.advice.start, renewed.advice.askAt > Date.now() + 3_600_000]).toEqual([undefined, true]);
});

test("a failed order is logged and waits its turn, with a self-signed certificate meanwhile", async () => {
  await authority.breakName("late.test");
  const before = authority.orders();
  const { cluster, edges, ports, ask, serials, record, edit } = await startEdges("late.test");
  const { failure } = await until("the failure", async () => (await record()).failure && record());
  expect(failure.retryAt).toBeGreaterThan(Date.now());
  expect(edges.map((edge) => edge.output()).join()).toContain("No certificate for late.test");
  await expect(ask(ports[0])).rejects.toThrow(/self.signed/);
  expect((await ask(ports[0], { rejectUnauthorized: false })).status).toBe(200);
  await authority.mendName("late.test");
  await sleep(2500);
  expect(authority.orders() - before).toBe(1);

  authority.front.retryAfter = "3600";
  const retry = () => retryCertificate(cluster.store, "shop", "late.test");
  await retry();
  await until("the rate limit", async () => (await record()).failure.message === "too many orders");
  authority.front.retryAfter = undefined;
  await retry();
  expect((await record()).failure.retryAt).toBeGreaterThan(Date.now() + 3_000_000);

  // As if the wait were over, and another edge had died in the middle of an order.
  await edit((stored) => ({ ...stored, failure: { ...failure, retryAt: 0 }, order: { owner: "gone", until: 0 } }));
  await until("a certificate on both", serials);
  expect((await record()).failure).toBeUndefined();
});
