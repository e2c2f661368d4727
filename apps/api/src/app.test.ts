import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { describe, expect, test } from "vitest";
import { Client } from "./client.ts";
import { startApi } from "./index.ts";
import { readSettings } from "./settings.ts";
import { eventually, expectProblem, scratchFolder, startCluster, token } from "./testing/cluster.ts";
import { hidden, webSpec } from "./testing/script.ts";

describe("the token", () => {
  test("guards every route in the OpenAPI document but the two health checks", async () => {
    const { url, request } = await startCluster();
    const { openapi, paths } = (await (await request("GET", "/v1/openapi.json")).json()) as any;
    expect(openapi).toBe("3.1.0");
    const guarded = Object.keys(paths).filter((path) => path !== "/healthz" && path !== "/readyz");
    expect(guarded.length).toBeGreaterThan(15);
    for (const path of guarded) {
      for (const method of Object.keys(paths[path])) {
        const answer = fetch(url + path.replaceAll(/\{\w+\}/g, "1"), { method: method.toUpperCase() });
        await expectProblem(answer, 401, "unauthorized");
        expect((await answer).headers.get("www-authenticate")).toContain("Bearer");
      }
    }
    expect((await fetch(`${url}/healthz`)).status).toBe(200);
  });

  test("must match whole", async () => {
    const { request } = await startCluster();
    for (const authorization of [
      `Bearer ${token}x`,
      `Bearer ${token.slice(0, -1)}`,
      `Basic ${token}`,
      "Bearer",
      token,
    ]) {
      await expectProblem(request("GET", "/v1/stacks", undefined, { authorization }), 401, "unauthorized");
    }
    expect((await request("GET", "/v1/stacks", undefined, { authorization: `bearer ${token}` })).status).toBe(200);
  });

  test("is made on first start, kept private, and kept across restarts", async () => {
    const cluster = await startCluster({});
    const path = join(cluster.dataDir, "token");
    const made = readFileSync(path, "utf8").trim();
    expect(statSync(path).mode & 0o777).toBe(0o600);
    await cluster.stopApi();
    await cluster.startApi();
    await eventually(async () => expect(await new Client({ url: cluster.url, token: made }).stacks()).toEqual([]));
    expect(cluster.logs.join()).not.toContain(made);
  });

  test("is never empty", () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "token"), "\n");
    expect(() => readSettings({}, folder)).toThrow(/token is empty/);
    expect(() => readSettings({ BATON_TOKEN: " " }, folder)).toThrow(/BATON_TOKEN is empty/);
  });
});

describe("BATON_LISTEN", () => {
  const read = (BATON_LISTEN: string) => readSettings({ BATON_TOKEN: token, BATON_LISTEN }, "unused");

  test.each(["", "127.0.0.1:1", "localhost:1", "[::1]:1"])("%j draws no warning", (address) => {
    expect(read(address).warnings).toEqual([]);
  });

  test.each(["0.0.0.0:1", ":1", "[::]:1", "10.0.0.1:1"])("%j draws the warning on plain HTTP", (address) => {
    expect(read(address).warnings).toEqual([expect.stringContaining("plain HTTP")]);
  });

  test.each(["7700", "host:", "host:70000", "http://host:1"])("%j is refused", (address) => {
    expect(() => read(address)).toThrow(/BATON_LISTEN.*HOST:PORT/);
  });

  test("a taken port says what to do", async () => {
    const { url, dataDir } = await startCluster();
    const store = { redisUrl: `unix://${dataDir}/redis.sock`, dataDir };
    const env = { BATON_TOKEN: token, BATON_LISTEN: new URL(url).host };
    await expect(startApi({ store, env, log: pino({ level: "silent" }) })).rejects.toThrow(
      /port is taken.*BATON_LISTEN/,
    );
  });
});

describe("a wrong request gets a problem document and changes nothing", () => {
  const spec = { services: { web: webSpec } };

  test("routes, methods and bodies", async () => {
    const { url, request, script } = await startCluster();
    await expectProblem(request("GET", "/v1/nothing"), 404, "not-found");
    await expectProblem(fetch(`${url}/nothing`), 404, "not-found");
    const wrongMethod = request("POST", "/v1/stacks/shop", {});
    await expectProblem(wrongMethod, 405, "method-not-allowed");
    expect((await wrongMethod).headers.get("allow")).toBe("GET, PUT, DELETE");
    await expectProblem(request("PUT", "/v1/stacks/shop", '{"spec": '), 400, "malformed");
    await expectProblem(request("PUT", "/v1/stacks/shop", ""), 400, "malformed");
    await expectProblem(request("PUT", "/v1/stacks/shop"), 422, "invalid");
    const asText = request("PUT", "/v1/stacks/shop", { spec }, { "content-type": "text/plain" });
    await expectProblem(asText, 415, "unsupported-media-type");
    await expectProblem(request("PUT", "/v1/stacks/shop", "[".repeat(1e5) + "]".repeat(1e5)), 422, "invalid");
    await expectProblem(request("PUT", "/v1/stacks/a%2Fb", { spec }), 422, "invalid");
    await expectProblem(request("GET", "/v1/stacks/%E0%A4%A"), 422, "invalid");
    await expectProblem(request("PUT", "/v1/stacks/shop?wait=600", { spec }), 422, "invalid");
    await expectProblem(request("GET", "/v1/events?after=soon"), 422, "invalid");
    await expectProblem(request("POST", "/v1/stacks/shop/scale", { replicas: { web: 1001 } }), 422, "invalid");
    expect(await script.pending()).toEqual([]);
  });

  test("names the place and the expectation, but not the value", async () => {
    const { request, logs } = await startCluster();
    const web = { template: { image: "app", environment: { "A/B": [hidden] } }, mode: hidden };
    const problem = await expectProblem(
      request("PUT", "/v1/stacks/shop", { spec: { services: { web } } }),
      422,
      "invalid",
    );
    expect(problem.detail).toMatch(/^Invalid spec.services.web.template.environment.A\/B: expected text.*and 1 more/);
    expect(problem.errors[0].pointer).toBe("/spec/services/web/template/environment/A~1B");
    const torn = await expectProblem(request("PUT", "/v1/stacks/shop", `{"a": ${hidden}}`), 400, "malformed");
    expect(JSON.stringify([problem, torn, logs])).not.toContain(hidden.slice(0, 7));
  });

  test("a body past the limit, with or without a stated length", async () => {
    const { url, request } = await startCluster();
    const large = " ".repeat(33 * 2 ** 20);
    await expectProblem(request("PUT", "/v1/stacks/shop", large), 413, "too-large");
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const streamed = { method: "PUT", headers, body: new Blob([large]).stream(), duplex: "half" } as const;
    await expectProblem(fetch(`${url}/v1/stacks/shop`, streamed), 413, "too-large");
  });
});

test("it is ready once Redis answers and a worker is alive, and answers 503 while Redis is away", async () => {
  const { url, request, script, dataDir, ...cluster } = await startCluster();
  expect((await expectProblem(fetch(`${url}/readyz`), 503, "not-ready")).detail).toContain("No worker");
  await script.heartbeat();
  expect((await fetch(`${url}/readyz`)).status).toBe(200);

  await cluster.stopRedis();
  expect((await expectProblem(fetch(`${url}/readyz`), 503, "not-ready")).detail).not.toContain(dataDir);
  const listing = request("GET", "/v1/services");
  expect((await expectProblem(listing, 503, "not-ready")).detail).toContain("BATON_REDIS_URL");
  expect((await listing).headers.get("retry-after")).toBe("1");
  expect((await fetch(`${url}/healthz`)).status).toBe(200);

  await cluster.startRedis();
  expect((await request("GET", "/v1/services")).status).toBe(200);
});

test("no answer and no log line holds an environment value, a command, a secret or a credential", async () => {
  const { request, client, script, logs } = await startCluster();
  const encoded = Buffer.from(hidden).toString("base64");
  await script.deployed();
  await script.service({ settled: false });
  await script.task({ id: "t0", state: "removed", ending: { kind: "exited", message: "exited", at: 1 } });
  await client.putSecret("1", { data: encoded });
  const web = {
    ...webSpec,
    template: { ...webSpec.template, files: [{ target: "/key", content: { data: encoded } }] },
  };
  const credentials = { "docker.io": { username: "me", password: hidden } };
  const change = await client.deploy("shop", { spec: { services: { web } }, credentials }, { wait: 0 });
  await script.accept();

  const { paths } = (await (await request("GET", "/v1/openapi.json")).json()) as any;
  const names: Record<string, string> = {
    stack: "shop",
    service: "shop_web",
    node: "n1",
    release: "1",
    change: change.id,
  };
  const answers = [JSON.stringify(change)];
  // A backup holds the environment, volumes need a node's engine, and the others answer only over a WebSocket.
  for (const path of Object.keys(paths).filter(
    (each) => paths[each].get && !/(z|backup|exec|forward|attach|shipment)$|volumes/.test(each),
  )) {
    const response = await request(
      "GET",
      `${path.replaceAll(/\{(\w+)\}/g, (_, name) => names[name]!)}?history=true&stack=shop`,
    );
    expect(response.status, path).toBe(200);
    answers.push(await response.text());
  }
  const everything = [...answers, ...logs].join();
  expect(everything).toContain("app:1");
  expect(everything).not.toContain(hidden);
  expect(everything).not.toContain(encoded);
});
