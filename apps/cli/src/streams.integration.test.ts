import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  appImage,
  appService,
  batonProgram,
  installBaton,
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

test.runIf(sealed)("logs and exec reach a unix:// engine that only its own host's worker can open", async () => {
  const [host, redis] = await Promise.all([startHost({ plainTcp: false }), startRedisProcess()]);
  const env = { BATON_REDIS_URL: redis.url, BATON_SECRET_KEY: randomBytes(16).toString("hex") };
  const [baton] = await Promise.all([
    installBaton({ ...env, DOCKER_HOST: `unix://${scratchFolder("none")}/docker.sock` }),
    appImage(host),
  ]);
  const api = baton.serve(["api"]);
  const worker = baton.serve(["worker"], { on: host });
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
