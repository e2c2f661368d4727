import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import {
  atEnd,
  Baton,
  batonProgram,
  dockerCommand,
  installBaton,
  localEngine,
  programPath,
  ProjectFolder,
  run,
  scratchFolder,
  sealed,
  startHost,
  startRedisProcess,
  succeeds,
  until,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { importImage } from "../../images/local-image.ts";
import { openStack, shell, untilNode } from "./testing/cluster.ts";

const MB = 1e6;
const quick = { init: false, stop_signal: "SIGKILL", network_mode: "none", command: ["sleep", "1000"] };
const update_config = { monitor: "100ms", parallelism: 0 };
const on = ({ name }) => ({ constraints: [`node.hostname == ${name}`] });

/** Stands between the CLI and the API. It counts the bytes that go up, and can act once after a number of them. */
async function meter(port: number) {
  const state = { bytes: 0, trip: undefined as { at: number; act(cut: () => void): unknown } | undefined };
  const server = createServer((client) => {
    const api = connect(port, "127.0.0.1");
    const cut = () => [client, api].forEach((socket) => socket.destroy());
    client.on("error", cut).pipe(api).on("error", cut).pipe(client);
    client.on("data", (chunk) => {
      const { trip } = state;
      if ((state.bytes += chunk.length) < (trip?.at ?? Infinity)) return;
      state.trip = undefined;
      trip!.act(cut);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close());
  return Object.assign(state, { url: `http://127.0.0.1:${(server.address() as any).port}` });
}

describe.runIf(sealed)("shipping to a containerd node that the API reaches, and a classic one behind a worker", () => {
  let baton, client, near, far, farWorker, line;
  const startFarWorker = () =>
    (farWorker = baton.serve(["worker"], { on: far, env: { BATON_DATA_DIR: scratchFolder("data") } }));
  const shippedOn = async ({ docker }, stack: string) =>
    (await docker.listImages())
      .flatMap(({ RepoTags }) => RepoTags ?? [])
      .filter((tag) => tag.includes(`/image:${stack}-`));

  beforeAll(async () => {
    let redis;
    [redis, client, near, far] = await Promise.all([
      startRedisProcess(),
      localEngine(),
      startHost({ kind: "containerd" }),
      startHost({ kind: "system", plainTcp: false }),
    ]);
    baton = await installBaton({
      ...dockerCommand(),
      BATON_REDIS_URL: redis.url,
      BATON_SECRET_KEY: "one key for both of the hosts",
    });
    baton.serve(["api"]);

    startFarWorker();
    const passwd = join(scratchFolder(), "passwd");
    writeFileSync(passwd, "app:x:1234:4321::/:/bin/sh\n");
    const programs = Object.fromEntries(
      ["sh", "cat", "sleep", "stat", "ls"].map((name) => [`/bin/${name}`, programPath(name)]),
    );
    await Promise.all([
      importImage(client.docker, "base", { programs, files: { "/etc/passwd": passwd }, instructions: [] }),
      baton.ready(),
    ]);
    await succeeds(baton.cli("node", "add", near.name, near.endpoint));
    await Promise.all([untilNode(baton, near, "ready"), untilNode(baton, far, "ready")]);
    line = await meter(Number(new URL(baton.env.BATON_URL).port));
    baton.env.BATON_URL = line.url;
  });

  /** A project whose image has a large layer below a small one. */
  async function openProject(keys = {}, engines = [near, far]) {
    const stack = await openStack(baton, engines);
    const web = { ...quick, build: ".", deploy: { mode: "global", update_config }, ...keys };
    const folder = new ProjectFolder().write({
      "compose.yaml": { services: { web } },
      Dockerfile: "FROM base\nCOPY libraries /\nCOPY source /\n",
      libraries: randomBytes(4 * MB),
      source: "v1",
    });
    const cli = (command: string, ...flags: string[]) =>
      baton.cli(command, "-c", folder.composeFile, ...flags, stack.name);
    const bytesOf = async (command: Promise<any>) => {
      const before = line.bytes;
      await succeeds(command);
      return line.bytes - before;
    };
    const inEach = async (script: string) =>
      Promise.all(
        (await stack.running()).map(({ engine, id }) =>
          shell(
            engines.find(({ name }) => name === engine),
            id,
            script,
          ),
        ),
      );
    return { ...stack, web, folder, cli, bytesOf, inEach };
  }

  test("a build reaches both, only its new layers follow, and a node that lost an image gets it from the other", async () => {
    const { name, folder, cli, bytesOf, inEach, created } = await openProject();
    expect(await succeeds(cli("plan"))).toMatch(/builds \S+-web from \S+ for linux\/\w+, and ships/);
    expect(await shippedOn(near, name)).toEqual([]);

    expect(await bytesOf(cli("deploy"))).toBeGreaterThan(4 * MB);
    expect(await inEach("cat /source")).toEqual(["v1", "v1"]);
    const [first] = await shippedOn(near, name);
    expect(await succeeds(cli("deploy", "--no-build"))).toContain("Nothing had to change");
    expect(await succeeds(cli("deploy"))).toContain("Nothing had to change");

    folder.write({ source: "v2" });
    expect(await bytesOf(cli("deploy"))).toBeLessThan(0.1 * MB);
    expect(await inEach("cat /source")).toEqual(["v2", "v2"]);

    folder.write({ Dockerfile: "FROM base\nRUN echo the reason; exit 3\n" });
    const failed = await cli("deploy");
    expect(failed).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/failed at \[2\/2\] RUN echo the reason; exit 3/),
    });
    expect(failed.stderr).toMatch(/^web \| .*\d the reason$/m);
    expect(await created()).toHaveLength(4);

    rmSync(folder.path, { recursive: true });
    const lose = async ({ docker }, pin: string) => {
      const guards = { all: true, filters: { label: [`baton.keeps-image=${pin}`] } };
      const [guard] = await until(
        "the guard",
        async () => (await docker.listContainers(guards)).at(0) && docker.listContainers(guards),
      );
      await docker.getContainer(guard.Id).remove();
      await docker.getImage(pin).remove();
    };
    await lose(far, first);
    await succeeds(baton.cli("rollback", name));
    expect(await inEach("cat /source")).toEqual(["v1", "v1"]);
    await lose(
      near,
      (await shippedOn(near, name)).find((pin) => pin !== first),
    );
    await succeeds(baton.cli("rollback", name, "--to", "2"));
    expect(await inEach("cat /source")).toEqual(["v2", "v2"]);
  });

  test("a cut connection and a killed worker leave no image, and the deploy tries again", async () => {
    const { name, folder, cli, inEach } = await openProject({ deploy: { placement: on(far), update_config } });
    line.trip = { at: line.bytes + 2 * MB, act: (cut) => cut() };
    expect(await cli("deploy")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("The connection to Baton broke"),
    });

    folder.write({ libraries: randomBytes(16 * MB), source: "v2" });
    line.trip = { at: line.bytes + MB, act: () => farWorker.kill() };
    const deploying = cli("deploy");
    await Promise.race([once(deploying.child.stderr, "data"), deploying]);
    expect(await shippedOn(far, name)).toHaveLength(1);
    startFarWorker();
    const { stderr } = await deploying;
    expect(stderr).toContain(`to ${far.name} was interrupted: the worker went silent.`);
    await untilNode(baton, far, "ready");
    await succeeds(cli("deploy"));
    expect(await inEach("cat /source")).toEqual(["v2"]);
  });

  test("an image that only the client has is shipped, and another stack's token cannot run it", async () => {
    const { name, web, folder, cli, inEach } = await openProject({
      image: "only-here:1",
      pull_policy: "never",
      deploy: { placement: on(near), update_config },
    });
    await succeeds(baton.cli("build", "-c", folder.composeFile));
    const withBuild = folder.composeFile;
    const plain = baton.file({ web: { ...web, build: undefined } });
    await succeeds(baton.cli("deploy", "-c", plain, name));
    folder.write({ source: "v2" });
    await succeeds(baton.cli("build", "-c", withBuild));
    await succeeds(baton.cli("deploy", "-c", plain, name));
    expect(await inEach("cat /source")).toEqual(["v2"]);
    await client.docker.getImage("only-here:1").remove();
    expect(await cli("deploy", "--no-build")).toMatchObject({
      stderr: expect.stringContaining("Keeping the only-here:1 that runs now"),
      stdout: expect.stringContaining("Nothing had to change"),
    });

    const token = (await succeeds(baton.cli("token", "create", "--stack", "other", "ci"))).trim();
    const other = new Baton(await batonProgram(), { ...baton.env, BATON_TOKEN: token });
    const [pin] = await shippedOn(near, name);
    for (const image of [pin, (await near.docker.getImage(pin).inspect()).Id])
      expect(await other.deploy("other", { web: { ...web, build: undefined, image } })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("is not on the engine"),
      });
    // It may ship its own, but gets no layer from the first stack.
    const before = line.bytes;
    await succeeds(other.cli("deploy", "-c", withBuild, "other"));
    expect(line.bytes - before).toBeGreaterThan(4 * MB);
  });

  test("read-only files are content of the release, and writable ones are data that is filled once", async () => {
    const volumes = ["./site:/site:ro", "./app.conf:/app.conf:ro", "./uploads:/uploads", "./state.json:/state.json"];
    const { name, folder, cli, inEach, created } = await openProject({
      build: undefined,
      image: "base",
      pull_policy: "never",
      user: "app",
      volumes,
    });
    folder.write({
      "site/run": "v1",
      "app.conf": "a",
      "uploads/seed": "s",
      "uploads/junk.log": "",
      "state.json": "1",
      ".gitignore": "*.log\n",
    });
    chmodSync(join(folder.path, "site/run"), 0o755);
    symlinkSync("run", join(folder.path, "site/link"));
    await succeeds(cli("deploy"));
    const look =
      "cat /site/link /app.conf /state.json /uploads/*; stat -c ' %a' /site/run; stat -c %u:%g /uploads; ls /uploads";
    expect(await inEach(look)).toEqual(Array(2).fill("v1a1s 755\n1234:4321\nseed"));
    expect(await inEach("echo -n 2 >/state.json; echo -n t >/uploads/seed; echo >/site/run")).toEqual(
      Array(2).fill(expect.stringContaining("Read-only")),
    );

    folder.write({ "uploads/seed": "changed" });
    expect(await cli("deploy")).toMatchObject({
      stderr: expect.stringMatching(/\.\/uploads has changed.*:ro/),
      stdout: expect.stringContaining("Nothing had to change"),
    });
    expect(await created()).toHaveLength(2);
    folder.write({ "site/run": "v2", "app.conf": "b" });
    await succeeds(cli("deploy"));
    expect(await inEach(look)).toEqual(Array(2).fill("v2b2t 755\n1234:4321\nseed"));
    rmSync(folder.path, { recursive: true });
    await succeeds(baton.cli("rollback", name));
    expect(await inEach(look)).toEqual(Array(2).fill("v1a2t 755\n1234:4321\nseed"));
  });

  test("hooks run once and in order, a failing one fails the release, and the mode can change", async () => {
    const stack = await openStack(baton, [near, far]);
    const say = (word: string) => ({
      command: ["sh", "-c", `sleep 0.6; echo $$WORD >>/log/hooks`],
      environment: { WORD: word },
    });
    const web = {
      ...quick,
      image: "base",
      pull_policy: "never",
      volumes: ["log:/log"],
      post_start: [say("one"), say("two")],
      pre_stop: [say("bye")],
    };
    const file = (keys) => JSON.stringify({ services: { web: { ...web, ...keys } }, volumes: { log: {} } });
    const log = async () => shell(near, (await stack.running())[0].id, "cat /log/hooks");
    await stack.deploy(file({ deploy: { placement: on(near), update_config } }));
    expect(await log()).toBe("one\ntwo");
    const deploy = { mode: "global", placement: on(near), update_config };
    await stack.deploy(file({ deploy }));
    expect(await log()).toBe("one\ntwo\nbye\none\ntwo");
    const broken = {
      post_start: [{ command: ["sh", "-c", "echo no cache; exit 7"] }],
      pre_stop: [{ command: ["absent"] }],
    };
    expect(await stack.attempt(file({ deploy: { ...deploy, placement: on(far) }, ...broken }))).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("is stopped although its pre_stop hook 1"),
      stderr: expect.stringContaining("post_start hook 1 exited with code 7: no cache"),
    });
  });

  test("a full disk is named, and leaves no image", async () => {
    const disk = scratchFolder("disk");
    await run("mount", "-t", "tmpfs", "-o", "size=10m", "tmpfs", disk);
    const small = await startHost({ flags: () => [`--data-root=${disk}`] });
    await succeeds(baton.cli("node", "add", small.name, small.endpoint));
    await untilNode(baton, small, "ready");
    const { name, folder, cli } = await openProject({ deploy: { placement: on(small), update_config } }, [small]);
    // The first fits until it is unpacked, and the second does not fit at all.
    for (const libraries of [Buffer.alloc(12 * MB), randomBytes(12 * MB)]) {
      folder.write({ libraries });
      expect(await cli("deploy")).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`${small.name}, since its disk is full`),
      });
      expect(await shippedOn(small, name)).toEqual([]);
    }
  });
});
