// Guarantee 10 on one host, with the clients that users have.
import { appImage, localEngine, request, sealed, startBaton, until } from "@baton/infra/bed";
import { beforeAll, expect, test } from "vitest";
import { app, openStack, shell } from "../cluster/testing/cluster.ts";
import { addressOf, clientOf, protocols, udpAnswer } from "./testing/calls.ts";
import { relay } from "./testing/relay.ts";
import { nginxImage, postgresImage, redisImage } from "./testing/shop-images.ts";

let baton, local;

beforeAll(async () => {
  [baton, local] = await Promise.all([startBaton(), localEngine(), appImage()]);
});

const idOf = async (stack, service: string) => (await stack.running(service))[0].id;
const clientIn = async (stack, service: string) =>
  clientOf(await addressOf(local, await idOf(stack, service), `${stack.name}_default`));
/** Longer than a test may take, so only the end of its streams can let a task stop. */
const drainsFully = { update: { order: "start-first" }, "x-baton": { drain_timeout: "1h" } };

test.runIf(sealed)("nginx, gRPC, WebSocket, UDP and a kept connection reach a service through its update", async () => {
  const [stack, image] = await Promise.all([openStack(baton, [local]), nginxImage(local.docker)]);
  const content =
    "pid /tmp/nginx.pid; events {} http { access_log off; server { listen 80; location / { proxy_pass http://api; } } }";
  const file = (VERSION) =>
    JSON.stringify({
      services: {
        api: protocols(VERSION, drainsFully),
        client: protocols("client"),
        pooled: relay("pooled", {}),
        front: app(
          {},
          {
            image,
            port: stack.port,
            healthcheck: undefined,
            configs: [{ source: "nginx", target: "/etc/nginx/nginx.conf" }],
          },
        ),
      },
      configs: { nginx: { content } },
    });
  // Its peers come later, and it is not restarted for them.
  await stack.deploy({ api: protocols("v1", drainsFully) });
  await stack.deploy(file("v1"));
  expect(await stack.started("api")).toHaveLength(1);
  const [client, pooled] = [await clientIn(stack, "client"), await clientIn(stack, "pooled")];
  const streams = ["websocket", "grpc", "tcp"].map((kind) => `/stream/api/${kind}`);
  const versionsAt = (paths: string[]) =>
    Promise.all(paths.map((path) => client.get(path).then(({ version, failure }) => failure ?? version)));
  expect(await versionsAt(streams)).toEqual(["v1", "v1", "v1"]);
  expect(await udpAnswer(client, "api")).toMatchObject({ version: "v1" });

  const headers = "Host: api\\r\\nx-forwarded-for: 203.0.113.9\\r\\nX-Request-Id: not valid\\r\\n";
  const send = `exec 3<>/dev/tcp/api/80; printf "GET /headers HTTP/1.1\\r\\n${headers}Connection: close\\r\\n\\r\\n" >&3; cat <&3`;
  expect(await shell(local, await idOf(stack, "client"), `bash -c '${send}'`)).toContain(
    JSON.stringify(["Host", "api", "x-forwarded-for", "203.0.113.9", "X-Request-Id", "not valid"]),
  );

  const clients = [
    stack.traffic({ method: "GET", clients: 2 }),
    pooled.traffic("/kept/api"),
    client.traffic("/unary/api"),
    client.traffic("/greeting/api"),
  ];
  await until("v1 to answer each client", () => clients.every(({ versions }) => versions.has("v1")));
  const deploying = stack.deploy(file("v2"));
  await until("v2 to answer each client", () => clients.every(({ versions }) => versions.has("v2")));
  await stack.untilReason("api", /streams? open/);
  expect(await versionsAt(streams)).toEqual(["v1", "v1", "v1"]);
  await client.get("/close");
  await deploying;

  expect(await versionsAt(streams)).toEqual(["v2", "v2", "v2"]);
  expect(await udpAnswer(client, "api")).toMatchObject({ version: "v2" });
  await client.get("/close");
  expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], [], [], []]);
});

test.runIf(sealed)(
  "a query of psql and a blocking command of Redis end on the task that is being replaced",
  async () => {
    const [stack, postgres, redis] = await Promise.all([
      openStack(baton, [local]),
      postgresImage(local.docker),
      redisImage(local.docker),
    ]);
    const check = (...test: string[]) => ({
      test: ["CMD", ...test],
      interval: "10s",
      timeout: "20s",
      start_period: "120s",
    });
    const file = (VERSION) =>
      JSON.stringify({
        services: {
          db: app(
            { VERSION, PGDATA: "/tmp", POSTGRES_PASSWORD_FILE: "/password" },
            {
              ...drainsFully,
              image: postgres,
              stop_signal: "SIGINT",
              configs: ["password"],
              healthcheck: check("pg_isready", "-h", "127.0.0.1", "-U", "postgres"),
            },
          ),
          queue: app({ VERSION }, { ...drainsFully, image: redis, healthcheck: check("redis-cli", "ping") }),
          // The clients run in containers that are not replaced.
          psql: app(
            { PGPASSWORD: "sesame" },
            { image: postgres, command: ["sh"], stdin_open: true, stop_signal: "SIGKILL", healthcheck: undefined },
          ),
          cli: app({}, { image: redis, healthcheck: undefined }),
        },
        configs: { password: { content: "sesame" } },
      });
    await stack.deploy(file("v1"));
    const [db, queue, psql, cli] = await Promise.all(
      ["db", "queue", "psql", "cli"].map((service) => idOf(stack, service)),
    );
    const query = (sql: string) => shell(local, psql, `psql -h db -U postgres -XAtqc "${sql}"`);
    const onOldDb = (sql: string) => shell(local, db, `PGPASSWORD=sesame psql -h /tmp -U postgres -XAtqc "${sql}"`);
    await query("create table orders (item text)");
    const waiting = [
      query(
        "do 'begin while not exists (select from orders) loop perform pg_sleep(0.2); end loop; end'; select item from orders",
      ),
      shell(local, cli, "redis-cli -h queue blpop jobs 0"),
    ];
    await until("the query", async () =>
      (await onOldDb("select wait_event from pg_stat_activity")).includes("PgSleep"),
    );
    await until("the command", async () => (await shell(local, queue, "redis-cli info")).includes("blocked_clients:1"));

    const deploying = stack.deploy(file("v2"));
    for (const service of ["db", "queue"]) await stack.untilReason(service, /stream open/);
    expect(await query("select count(*) from pg_tables where tablename = 'orders'")).toBe("0");
    expect(await shell(local, cli, "redis-cli -h queue info")).toContain("blocked_clients:0");
    await Promise.all([onOldDb("insert into orders values ('tea')"), shell(local, queue, "redis-cli lpush jobs ship")]);

    expect(await Promise.all(waiting)).toEqual(["tea", "jobs\nship"]);
    await deploying;
  },
);

test.runIf(sealed)(
  "two stop-first singletons that call each other and back are updated with no failed call",
  async () => {
    const stack = await openStack(baton, [local]);
    const keys = { update: { order: "stop-first" }, "x-baton": { drain_timeout: "1h", hold_timeout: "100s" } };
    const deploy = (a, b) => stack.deploy({ a: relay(a, { ...keys, port: stack.port }), b: relay(b, keys) });
    await deploy("v1", "v1");
    // Each hop waits, so that a drain begins while a request has yet to make its calls.
    const clients = [100, 170].map((ms) =>
      stack.traffic({ method: "GET", path: `/call/b/kept/a?after=${ms}`, clients: 2 }),
    );
    await until("an answer", () => clients.every(({ versions }) => versions.has("v1")));

    await deploy("v2", "v1");
    await deploy("v3", "v3");

    expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], []]);
    expect(await request(stack.port, { path: "/call/b" })).toMatchObject({ version: "v3" });
  },
);
