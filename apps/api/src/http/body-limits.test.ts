import { spawn } from "node:child_process";
import { once } from "node:events";
import { gzipSync } from "node:zlib";
import { StackSpec } from "@baton/core";
import { openBackup } from "@baton/store";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import manifest from "../../../../package.json" with { type: "json" };
import { expectProblem, scratchFolder, token } from "../testing/cluster.ts";

const HEAP_MIB = 160;

/** An API in a process of its own, which dies if it outgrows its heap. It has no Redis: a refusal needs none. */
async function startWithHeapCap() {
  const dataDir = scratchFolder();
  const options = {
    store: { redisUrl: `unix://${dataDir}/redis.sock`, dataDir },
    env: { BATON_TOKEN: token, BATON_LISTEN: "127.0.0.1:0" },
  };
  const contents = `import { pino } from "pino";
    import { startApi } from "../index.ts";
    console.log((await startApi({ ...${JSON.stringify(options)}, log: pino({ level: "silent" }) })).url);`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    write: false,
    format: "esm",
    platform: "node",
    external: Object.keys(manifest.dependencies),
  });
  const child = spawn(process.execPath, [`--max-old-space-size=${HEAP_MIB}`, "--input-type=module"], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  child.stdin.end(outputFiles[0]!.text);
  return String(await once(child.stdout, "data")).trim();
}

const list = (count: number, item: string) => `[${`${item},`.repeat(count - 1)}${item}]`;
const map = (count: number, item: string) =>
  `{${Array.from({ length: count }, (_, i) => `"k${i}":${item}`).join(",")}}`;
const stack = (services: string) => `{"spec":{"services":${services}}}`;
const service = (rest: string) => `{"template":{"image":"app"},${rest}}`;
const emptyPorts = (count: number) => service(`"ingress":{"ports":${list(count, "{}")}}`);
const largeStack = map(500, `{"replicas":10,"template":{"image":"app","environment":${map(300, '"on"')}}}`);
const backup = (collections: string) =>
  gzipSync(`{"kind":"baton-backup","format":1,"version":"1","createdAt":0,"collections":${collections}}`, { level: 1 });

test("bodies that are costly to parse or validate are refused within a small heap", { timeout: 300_000 }, async () => {
  const url = await startWithHeapCap();
  const refusal = async (route: string, body: string | Buffer, status = 422) => {
    const [method, path] = route.split(" ");
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", connection: "close" };
    const answer = fetch(`${url}/v1${path}`, { method, headers, body: Buffer.from(body) });
    const problem = await expectProblem(answer, status, status === 422 ? "invalid" : "not-ready");
    expect(problem.errors?.length ?? 0).toBeLessThanOrEqual(20);
    return problem.detail;
  };
  const nested = "[".repeat(5e6) + "]".repeat(5e6);
  const deploy = "PUT /stacks/shop";

  for (const route of [deploy, "POST /nodes"]) expect(await refusal(route, nested)).toContain("32 levels");
  expect(await refusal("POST /tokens", `{"grants":${list(20_000, "0")}}`)).toContain("20000 JSON values");
  expect(await refusal("PATCH /nodes/n1", `{"removeLabels":${list(19_000, "0")}}`)).toContain("at least 19 more");

  const large = JSON.stringify("x".repeat(1e6));
  for (const [body, detail] of [
    [stack(`{"web":${emptyPorts(2.7e6)}}`), "300000 JSON values"],
    [stack(`{"web":${emptyPorts(290_000)}}`), 'service "web" has more than 80000'],
    [stack(map(3, emptyPorts(79_000))), "k0.ingress.ports.0.published"],
    [stack(map(500, emptyPorts(500))), "at least 19 more"],
    [stack(map(3, service(`"labels":${map(79_000, "0")}`))), "k0.labels.k0"],
    [stack(map(290_000, "0")), "1 to 500 services"],
    [`{"credentials":${map(290_000, "0")}}`, "Outside its services"],
    [stack(`{"web":{"replicas":1000,"template":{"image":"app","command":[${large}]}}}`), "limit is 64 MiB"],
  ] as const)
    expect(await refusal(deploy, body)).toContain(detail);

  for (const [collections, detail] of [
    [nested, "32 levels"],
    [`{"nodes":${list(1e7, "[]")}}`, "100000 entries"],
    [map(100, list(90_000, "{}")), "JSON values"],
    [map(3, list(90_000, "{}")), "not a whole backup"],
  ])
    expect(await refusal("POST /restore", backup(collections!))).toContain(detail);

  // A real stack passes every check, and gets as far as needing Redis.
  expect(await refusal("POST /stacks/shop/plan", stack(largeStack), 503)).toContain("Redis");
});

test("a backup of a stack of 500 large services opens", { timeout: 300_000 }, async () => {
  const release = JSON.stringify({ number: 1, members: [], ...StackSpec.parse({ services: JSON.parse(largeStack) }) });
  const { collections } = await openBackup(backup(`{"releases:shop":${list(3, `["1",${release}]`)}}`));
  expect(collections["releases:shop"]).toHaveLength(3);
});
