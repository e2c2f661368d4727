import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Daemon, freePort, scratchFolder, sleep, until } from "@baton/infra/bed";
import { beforeAll, expect, test } from "vitest";
import { certificates } from "../../../../packages/store/src/certificates.ts";
import { makeCertificate } from "../testing/certificates.ts";
import { request } from "../testing/clients.ts";
import { startCluster } from "../testing/cluster.ts";
import { routed } from "../testing/edge.ts";
import { httpTask } from "../testing/tasks.ts";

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
  return {
    httpPort,
    root: root.text,
    env: { BATON_ACME_DIRECTORY: `https://127.0.0.1:${port}/dir`, NODE_EXTRA_CA_CERTS: pebble.certificate },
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

test("one order gives every edge a trusted certificate, and one more renews it", async () => {
  const before = authority.orders();
  const { serials, record, edit } = await startEdges("shop.test");
  const [first, second] = await until("a certificate on both", serials);
  expect([second, authority.orders() - before]).toEqual([first, 1]);
  const { issued } = await record();
  expect(JSON.stringify(issued)).not.toContain("PRIVATE KEY");
  expect(issued.renewAt).toBeGreaterThan(Date.now());
  expect(issued.renewAt).toBeLessThan(issued.expiresAt);

  await edit((stored) => ({ ...stored, issued: { ...stored.issued, renewAt: 0 } }));
  await until("a new certificate on both", async () => !(await serials()).includes(first));
  expect(authority.orders() - before).toBe(2);
});

test("a failed order is logged and waits its turn, with a self-signed certificate meanwhile", async () => {
  await authority.breakName("late.test");
  const before = authority.orders();
  const { edges, ports, ask, serials, record, edit } = await startEdges("late.test");
  const { failure } = await until("the failure", async () => (await record()).failure && record());
  expect(failure.retryAt).toBeGreaterThan(Date.now());
  expect(edges.map((edge) => edge.output()).join()).toContain("No certificate for late.test");
  await expect(ask(ports[0])).rejects.toThrow(/self.signed/);
  expect((await ask(ports[0], { rejectUnauthorized: false })).status).toBe(200);
  await authority.mendName("late.test");
  await sleep(2500);
  expect(authority.orders() - before).toBe(1);

  // As if the wait were over, and another edge had died in the middle of an order.
  await edit((stored) => ({ ...stored, failure: { ...failure, retryAt: 0 }, order: { owner: "gone", until: 0 } }));
  await until("a certificate on both", serials);
  expect((await record()).failure).toBeUndefined();
});
