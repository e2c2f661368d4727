// A proxy in the test's own process, on ports that the system chooses.
import { once } from "node:events";
import { HttpRoute } from "@baton/core";
import { VaultError } from "@baton/store/edge";
import { onTestFinished } from "vitest";
import { Proxy } from "../proxy.ts";
import { readSettings } from "../settings.ts";

const HOST_ID = "this-host";

export const targetOf = (task) => ({
  task: task.name,
  node: task.node ?? "node",
  canary: task.canary,
  direct: { host: HOST_ID, address: task.address ?? "127.0.0.1", port: task.port },
});

export const service = (fields) => ({
  service: "shop_web",
  stack: "shop",
  generation: "",
  release: 1,
  expected: false,
  holdTimeoutMs: 20_000,
  ports: [],
  routes: [],
  ...fields,
});

export const published = (tasks, fields = {}) => ({
  published: 8080,
  target: 80,
  targets: tasks.map(targetOf),
  ...fields,
});
export const routed = (tasks, fields = {}) => ({
  ...HttpRoute.parse({ target: 80, ...fields }),
  targets: tasks.map(targetOf),
});
export const content = (text) => ({ data: Buffer.from(text).toString("base64") });

const noStore = {
  now: () => Date.now(),
  vault: {
    async read(_stack, { data }) {
      if (data === undefined) throw new VaultError("It is not in Redis.");
      return Buffer.from(data, "base64");
    },
  },
};

export function startProxy({ env = {}, limits = {}, store = noStore, sockets } = {}) {
  const ports = {};
  const logged = [];
  const record = (message) => logged.push(message);
  // The vitest project `node-http` sets this variable, to run the same tests on the other implementation.
  const settings = readSettings({ BATON_EDGE_HTTP1: process.env.BATON_EDGE_HTTP1, ...env });
  const anyPort = {
    async listen(server, { key }) {
      await once(server.listen(0, "127.0.0.1"), "listening");
      ports[key] = server.address().port;
    },
    release() {},
  };
  /** Each report that the proxy asked to have sent. */
  const reports = [];
  const proxy = new Proxy({
    settings: { ...settings, limits: { ...settings.limits, ...limits } },
    store,
    sockets: sockets ?? anyPort,
    hostId: HOST_ID,
    log: { info: record, warn: record, error: record },
    useLlhttp: settings.http1 === "llhttp",
    reportNow: () => queueMicrotask(() => reports.push(proxy.report())),
  });
  onTestFinished(() => proxy.close());

  const apply = async (...services) => {
    await proxy.apply(new Map(services.map((entry) => [entry.service, entry])));
    await proxy.listening();
  };
  return {
    proxy,
    ports,
    logged,
    reports,
    apply,
    get port() {
      return ports[8080];
    },
    /** The protocol `any` publishes a port with no `app_protocol`, so the edge detects it. */
    publish: (tasks, { protocol = "http", ...fields } = {}) =>
      apply(service({ ports: [published(tasks, { protocol: protocol === "any" ? undefined : protocol })], ...fields })),
    route: (...routes) => apply(service({ routes })),
  };
}

export async function edgeFor(tasks, { protocol, ...options } = {}) {
  const edge = startProxy(options);
  await edge.publish(tasks, { protocol });
  return edge;
}
