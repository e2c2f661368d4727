// The API has no engine here, and the only worker is on another host. Each test depends on the state left by the one before.
import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { join } from "node:path";
import { buffer, json } from "node:stream/consumers";
import {
  appImage,
  appService,
  Baton,
  batonProgram,
  installBaton,
  listed,
  scratchFolder,
  sealed,
  startHost,
  startRedisProcess,
  succeeds,
  until,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { pathWithSshConfig, startSshd } from "../../../packages/engine/src/testing/servers.ts";

/** Answers on the container's loopback alone, and only once the client has ended its input. */
const echo = `require("net").createServer({ allowHalfOpen: true }, async (socket) => {
  const all = [];
  socket.on("data", (data) => all.push(data)).on("end", () => socket.end(Buffer.concat(all))).on("error", () => {});
}).listen(7, "127.0.0.1")`;

function file(VERSION: string) {
  const key = join(scratchFolder(), "key");
  writeFileSync(key, "sesame");
  const common = { healthcheck: undefined, stop_grace_period: "0s", deploy: { update_config: { monitor: "0s" } } };
  return JSON.stringify({
    services: {
      db: appService(
        { VERSION },
        { ...common, entrypoint: [], command: ["node", "-e", echo], volumes: ["data:/data"], secrets: ["key"] },
      ),
      report: appService(
        { VERSION },
        { ...common, entrypoint: ["sh", "-c", "echo made $$VERSION; exit 3"], "x-baton": { schedule: "0 0 29 2 *" } },
      ),
    },
    networks: { default: { internal: true } },
    volumes: { data: {} },
    secrets: { key: { file: key } },
  });
}

describe.runIf(sealed)("on a node that only its own worker reaches", () => {
  let host, baton, worker;
  const notices: unknown[] = [];
  const startWorker = () => (worker = baton.serve(["worker"], { on: host }));
  const runContainers = () => host.docker.listContainers({ all: true, filters: { label: ["baton.slot=run"] } });

  /** Starts a command, and waits for its first output. */
  async function begin(command) {
    const [first] = await Promise.race([once(command.child.stdout, "data"), command.then(({ output }) => [output])]);
    return { command, first: String(first) };
  }

  beforeAll(async () => {
    const redis = await startRedisProcess();
    host = await startHost({ plainTcp: false });
    const { hostname } = new URL(redis.url);
    const receiver = createServer(
      (request, response) => void json(request).then((body) => response.end(`${notices.push(body)}`)),
    );
    await once(receiver.listen(0, hostname).unref(), "listening");
    const env = {
      BATON_REDIS_URL: redis.url,
      BATON_SECRET_KEY: randomBytes(16).toString("hex"),
      BATON_WEBHOOK_URL: `http://${hostname}:${(receiver.address() as AddressInfo).port}`,
      BATON_WEBHOOK_SECRET: randomBytes(16).toString("hex"),
    };
    const DOCKER_HOST = `unix://${scratchFolder("none")}/docker.sock`;
    [baton] = await Promise.all([installBaton({ ...env, DOCKER_HOST }), appImage(host)]);
    baton.serve(["api"]);
    startWorker();
    await baton.ready();
    await succeeds(baton.deploy("shop", file("v1")));
  });

  test("a run has its service's secrets and volumes, and passes input, output and the exit code", async () => {
    const input = randomBytes(2 ** 21);
    const copy = 'process.stdin.pipe(require("fs").createWriteStream("/data/copy"))';
    const piped = baton.cli("run", "-i", "shop_db", "node", "-e", copy);
    piped.child.stdin.end(input);
    const [quick, missing, second, misplaced] = await Promise.all([
      baton.cli(
        "run",
        "-e",
        "WHO=me",
        "--entrypoint",
        "sh",
        "shop_db",
        "-c",
        "read key </run/secrets/key; echo $key $WHO; echo err >&2; exit 7",
      ),
      baton.cli("run", "shop_db", "no-such-program"),
      baton.cli("run", "shop_db"),
      baton.cli("run", "shop_db", "-it", "sh"),
      succeeds(piped),
    ]);
    expect(quick).toMatchObject({ code: 7, stdout: "sesame me\n", stderr: "err\n" });
    expect(missing).toMatchObject({ code: 1, stderr: expect.stringMatching(/could not start.*no-such-program/) });
    expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining("on the same data") });
    expect(misplaced).toMatchObject({ code: 2, stderr: expect.stringContaining("Give flags before") });
    const hash =
      'require("crypto").createHash("sha256").update(require("fs").readFileSync("/data/copy")).digest("hex")';
    expect(await succeeds(baton.cli("exec", "shop_db", "node", "-p", hash))).toBe(
      `${createHash("sha256").update(input).digest("hex")}\n`,
    );
    expect(await succeeds(baton.cli("logs", "shop_db"))).not.toContain("sesame");
    expect(await runContainers()).toEqual([]);
  });

  test("a scheduled service is run by hand, and its failure is shown", async () => {
    expect(await listed(baton, "runs", "shop_report")).toEqual([]);
    expect(await baton.cli("run", "shop_report")).toMatchObject({ code: 3, stdout: "made v1\n" });
    const [ps, why, metrics] = await Promise.all([
      succeeds(baton.cli("ps", "shop")),
      succeeds(baton.cli("why", "shop_report")),
      baton.api("/metrics").then((answer) => answer.text()),
    ]);
    expect(ps).toMatch(/Next run: \d{4}-02-29T00:00:00Z.*\n.*\n.* failed +3 /);
    expect(why).toMatch(/exited with code 3, in [\d.]+ s\n +\| made v1/);
    expect(metrics).toContain('baton_runs_total{stack="shop",service="shop_report",outcome="failed"} 1');
    // The runs of the test before had their own commands and a client, so they sent none.
    const failures = () => notices.filter((notice: any) => notice.type === "run.failed");
    await until("the webhook", () => failures().length > 0);
    expect(failures()).toMatchObject([{ data: { service: "shop_report", exitCode: 3 } }]);
  });

  test("a console has no name, outlasts a deploy and its worker, and a run ends with its client", async () => {
    // script(1) gives the command a terminal of its own.
    const line = `stty rows 33 cols 99; ${process.execPath} ${await batonProgram()} run -it shop_db bash`;
    const shell = spawn("script", ["-qec", line, "/dev/null"], { env: baton.env });
    let screen = "";
    shell.stdout.on("data", (text) => (screen += text));
    const { command: left } = await begin(
      baton.cli("run", "shop_db", "node", "-e", "console.log(); setInterval(() => {}, 1000)"),
    );
    await until("a prompt", () => screen.includes("# "));
    left.child.kill("SIGKILL");
    const [{ Id }] = await until("one run to be left", async () =>
      runContainers().then((all) => all.length === 1 && all),
    );
    const { NetworkSettings } = await host.docker.getContainer(Id).inspect();
    expect((NetworkSettings.Networks.shop_default.Aliases ?? []).filter((name) => name.includes("db"))).toEqual([]);

    await worker.stop();
    startWorker();
    await succeeds(baton.deploy("shop", file("v2")));
    // What is typed before the client has attached again is lost.
    await until("the console to answer", () => shell.stdin.write("echo $VERSION-up\r") && screen.includes("v1-up"));
    shell.stdin.write('node -p "process.stdout.rows * process.stdout.columns"; exit 5\r');
    expect(await once(shell, "close")).toEqual([5, null]);
    expect(screen).toContain(`${33 * 99}`);
  });

  test("a detached run has a log, and is cancelled", async () => {
    const script = "console.log(process.env.VERSION); setInterval(() => {}, 1000)";
    const id = (await succeeds(baton.cli("run", "--detach", "shop_db", "node", "-e", script))).trim();
    await until("its line", async () => (await baton.cli("logs", `shop_db.run.${id}`)).stdout.includes("| v2"));
    expect(await succeeds(baton.cli("cancel", "shop_db", id))).toContain("was cancelled: admin asked");
    expect(await runContainers()).toEqual([]);
  });

  test("forward reaches, over ssh, a port that is open only inside a task on an internal network", async () => {
    const { port: sshPort, userKey, hostKey } = await startSshd();
    const PATH = pathWithSshConfig([`IdentityFile ${userKey.path}`], [`[127.0.0.1]:${sshPort} ${hostKey.publicKey}`]);
    const BATON_URL = `ssh://root@127.0.0.1:${sshPort}?api=${baton.env.BATON_URL}`;
    const remote = new Baton(await batonProgram(), { ...baton.env, PATH, BATON_URL });
    const { command, first } = await begin(remote.cli("forward", "shop_db", "0:7", "0:9"));
    let printed = first;
    command.child.stdout.on("data", (text) => (printed += text));
    const [open, closed] = await until("both ports", () => {
      const ports = [...printed.matchAll(/^127\.0\.0\.1:(\d+) -> /gm)].map(([, port]) => Number(port));
      return ports.length === 2 && ports;
    });
    const exchange = (port: number, bytes: Buffer) =>
      buffer(connect({ port, host: "127.0.0.1", allowHalfOpen: true }).end(bytes));
    const inputs = [randomBytes(2 ** 21), randomBytes(1), randomBytes(1000)];
    const outputs = await Promise.all(inputs.map((input) => exchange(open, input)));
    expect(outputs.map((output, i) => output.equals(inputs[i]))).toEqual([true, true, true]);
    await expect(exchange(closed, inputs[1])).rejects.toThrow("ECONNRESET");
    expect(await baton.cli("forward", "shop_db", `${open}:7`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("is in use"),
    });

    command.child.kill();
    expect((await command).stderr).toContain("nothing in the task listens on port 9");
    const sidecars = () => host.docker.listContainers({ all: true, filters: { label: ["baton.forward"] } });
    await until("the sidecar to remove itself", async () => (await sidecars()).length === 0);
  });
});
