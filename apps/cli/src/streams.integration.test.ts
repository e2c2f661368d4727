import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  appImage,
  appService,
  batonProgram,
  installBaton,
  memoize,
  scratchFolder,
  sealed,
  startHost,
  startRedisProcess,
  succeeds,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";

const talker = (words: string) =>
  appService(
    { VERSION: "v1" },
    {
      entrypoint: [
        "bash",
        "-c",
        `trap 'echo bye; exit' TERM; for i in 1 2 3; do echo ${words} $$i; sleep .2; done; sleep 900 & wait`,
      ],
      healthcheck: undefined,
      deploy: { replicas: 2, update_config: { monitor: "1s", parallelism: 0 } },
    },
  );

/** The API on this machine, and the worker on a host with an engine and a data folder of its own. */
const cluster = memoize(async () => {
  const [host, redis] = await Promise.all([startHost({ plainTcp: false }), startRedisProcess()]);
  const env = { BATON_REDIS_URL: redis.url, BATON_SECRET_KEY: randomBytes(16).toString("hex") };
  const [baton] = await Promise.all([
    installBaton({ ...env, DOCKER_HOST: `unix://${scratchFolder("none")}/docker.sock` }),
    appImage(host),
  ]);
  const BATON_DATA_DIR = scratchFolder("worker");
  return {
    host,
    baton,
    startWorker: (limits = {}) => baton.serve(["worker"], { on: host, env: { BATON_DATA_DIR, ...limits } }),
  };
});

test.runIf(sealed)("logs and exec reach a unix:// engine that only its own host's worker can open", async () => {
  const { baton, startWorker } = await cluster();
  const [api, worker] = [baton.serve(["api"]), startWorker()];
  await baton.ready();
  await succeeds(baton.deploy("shop", { web: talker("first") }));
  const lines = (text: string) =>
    text
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  const logs = async (...args: string[]) => lines(await succeeds(baton.cli("logs", "--format", "json", ...args)));

  const all = await until("both tasks' lines", async () => logs("shop").then((found) => found.length === 6 && found));
  expect(all.map(({ at }) => at)).toEqual(all.map(({ at }) => at as string).toSorted());
  expect(await succeeds(baton.cli("logs", "--tail", "1", "shop_web.2"))).toMatch(
    /^shop_web\.2\.\w+@host1 \| first 3\n$/,
  );

  const input = randomBytes(3 * 2 ** 20);
  const piped = baton.cli(
    "exec",
    "-i",
    "shop_web",
    "node",
    "-e",
    `const hash = require("crypto").createHash("sha256");
    process.stdin.on("data", (data) => hash.update(data)).on("end", () => console.log(hash.digest("hex")))`,
  );
  piped.child.stdin!.end(input);
  const [failing, terminal, missing] = await Promise.all([
    baton.cli("exec", "-e", "WHO=me", "shop_web.2", "sh", "-c", "echo out $WHO; echo err >&2; exit 7"),
    baton.cli("exec", "-t", "shop_web", "sh", "-c", "test -t 1 && echo terminal"),
    baton.cli("exec", "shop_web.9", "sh"),
  ]);
  expect(await succeeds(piped)).toBe(`${createHash("sha256").update(input).digest("hex")}\n`);
  expect(failing).toMatchObject({ code: 7, stdout: "out me\n", stderr: "err\n" });
  expect(terminal).toMatchObject({ code: 0, stdout: "terminal\r\n" });
  expect(missing).toMatchObject({ code: 1, stderr: expect.stringContaining("no running task 9") });

  // script(1) gives the command a terminal of its own.
  const line = `stty rows 33 cols 99; ${process.execPath} ${await batonProgram()} exec -it shop_web bash`;
  const shell = spawn("script", ["-qec", line, "/dev/null"], { env: baton.env });
  let screen = "";
  shell.stdout.on("data", (text) => (screen += text));
  await until("a prompt", () => screen.includes("# "));
  shell.stdin.write('node -p "process.stdout.rows * process.stdout.columns"; exit 5\r');
  expect(await once(shell, "close")).toEqual([5, null]);
  expect(screen).toContain(`${33 * 99}`);

  let followed = "";
  const follower = baton.cli("logs", "-f", "shop_web");
  follower.child.stdout!.on("data", (text) => (followed += text));
  const count = (text: string) => followed.split(`| ${text}\n`).length - 1;
  await until("the first lines", () => count("first 3") === 2);
  await api.stop();
  baton.serve(["api"]);
  await baton.ready();
  await succeeds(baton.deploy("shop", { web: talker("second") }));
  await until("the new tasks' lines", () => count("second 3") === 2);
  expect(["first 1", "first 3", "bye", "second 1"].map(count)).toEqual([2, 2, 2, 2]);
  follower.child.kill();

  await worker.kill();
  const without = await baton.cli("logs", "shop");
  expect(without.stdout).toContain("| bye");
  expect(without.code).toBe(1);
  expect(without.stderr.trimEnd().split("\n")).toEqual([
    expect.stringMatching(/^Warning: Lines of 2 tasks of shop_web .* the worker on .* that kept them does not answer/),
    expect.stringMatching(/^Warning: .*node host1 are missing/),
  ]);
});

const counter = (count: number, logging?: object) =>
  appService(
    { VERSION: "v1" },
    {
      entrypoint: ["bash", "-c", `trap exit TERM; printf 'line %s\\n' {1..${count}}; sleep 900 & wait`],
      healthcheck: undefined,
      logging,
      deploy: { update_config: { monitor: "1s" } },
    },
  );

test.runIf(sealed)("replaced and pruned tasks keep what Docker had, until their stack is removed", async () => {
  const { host, baton, startWorker } = await cluster();
  const worker = startWorker();
  await until("the restarted worker's kept logs", async () => (await baton.cli("logs", "shop")).code === 0);
  const numbered = (text: string) => text.match(/line \d+/g) ?? [];
  const containerOf = async (service: string) =>
    host.docker.getContainer(
      (await host.docker.listContainers({ filters: { label: [`baton.service=${service}`] } }))[0].Id,
    );
  const inDocker = (service: string, last: number) =>
    until(`the lines of ${service}`, async () => {
      const found = numbered(String(await (await containerOf(service)).logs({ stdout: true })));
      return found.at(-1) === `line ${last}` && found;
    });
  // Too long to be read before its container is removed.
  const rotating = counter(50_000, { driver: "json-file", options: { "max-size": "1m", "max-file": "3" } });
  await succeeds(baton.deploy("blog", { app: counter(803), noisy: rotating }));
  const [before, noise] = await Promise.all([inDocker("blog_app", 803), inDocker("blog_noisy", 50_000)]);
  expect(noise[0]).not.toBe("line 1");
  const replacedAt = new Date().toISOString();
  const rotation = /^Warning: Lines of blog_noisy\.1\.\w+ before \S+ may be missing: Docker rotates its log.*\n$/;
  const fromApi = async (query: string) => (await baton.api(`/v1/logs?${query}`)).text();
  expect(await fromApi("service=blog_noisy")).toContain('"cause":"rotation"');

  await succeeds(baton.deploy("blog", { app: counter(2) }, "--prune"));
  const after = await inDocker("blog_app", 2);
  const [all, earlier, later, pruned, kept] = await Promise.all([
    baton.cli("logs", "blog_app"),
    baton.cli("logs", "--until", replacedAt, "--tail", "3", "blog_app"),
    baton.cli("logs", "--since", replacedAt, "blog_app"),
    baton.cli("logs", "blog_noisy.9"),
    fromApi("service=blog_noisy"),
  ]);
  expect([numbered(all.stdout), all.stderr]).toEqual([[...before, ...after], ""]);
  expect(numbered(earlier.stdout)).toEqual(before.slice(-3));
  expect(numbered(later.stdout)).toEqual(after);
  expect(pruned).toMatchObject({ code: 2, stderr: expect.stringContaining("blog_noisy has no task 9") });
  expect(numbered(kept)).toEqual(noise);
  const firstAt = JSON.parse(kept.split("\n").find((entry) => entry.includes('"kind":"line"'))!).at;
  const beforeFirst = await baton.cli("logs", "--until", new Date(Date.parse(firstAt) - 1).toISOString(), "blog_noisy");
  expect(beforeFirst).toMatchObject({ code: 0, stdout: "", stderr: expect.stringMatching(rotation) });

  await succeeds(baton.cli("rm", "blog"));
  await succeeds(baton.deploy("blog", { app: counter(1) }));
  const own = await inDocker("blog_app", 1);
  expect(numbered(await fromApi("stack=blog"))).toEqual(own);
  expect(numbered(await (await baton.api("/v1/tasks?stack=blog&history=true")).text())).toEqual([]);
  expect((await baton.api("/v1/logs?service=blog_noisy")).status).toBe(404);

  await (await containerOf("blog_app")).remove({ force: true });
  await inDocker("blog_app", 1);
  expect(await fromApi("stack=blog")).toContain('"cause":"not-kept"');

  await worker.stop();
  startWorker({ BATON_LOG_MAX_AGE: "1s" });
  await succeeds(baton.cli("scale", "blog_app=0"));
  await until("the age limit", async () => /"cause":"limit".*BATON_LOG_MAX_AGE/.test(await fromApi("stack=blog")));
});
