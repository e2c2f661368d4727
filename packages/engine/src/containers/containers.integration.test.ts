import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { atEnd, freePort, localEngine, scratchFolder, sealed, type TestEngine, uniqueName } from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { openEngine, runAttached } from "../index.ts";
import { containerRequest, eventually, networkRequest } from "../testing/contract.ts";
import { endTask, shell, shellImage, startTask, staying } from "../testing/shell-image.ts";
import { Client } from "../transport/client.ts";
import { containerBody } from "./body.ts";
import { temporaryName, stageFiles } from "./files.ts";
import { postContainer } from "./post.ts";

let local: TestEngine;
let engine: ReturnType<typeof openEngine>;
let client: Client;
let image: string;

beforeAll(async () => {
  local = await localEngine();
  engine = openEngine(local.endpoint);
  client = new Client(local.endpoint, {});
  atEnd(() => [engine, client].forEach((each) => each.close()));
  image = await shellImage(local);
});

const inspect = (id: string) => local.docker.getContainer(id).inspect();
const network = (more = {}) => engine.ensureNetwork(networkRequest(uniqueName("net"), more));

describe("settings", () => {
  test("the process sees what the template says", async () => {
    const options = {
      user: "1000:1001",
      groupAdd: ["44"],
      workingDir: "/tmp",
      hostname: "box",
      macAddress: "02:00:00:00:00:07",
      ulimits: { msgqueue: { soft: 111, hard: 222 } },
      sysctls: { "net.core.somaxconn": "333" },
      extraHosts: ["db:192.0.2.9"],
      dnsSearch: ["example.test"],
      capDrop: ["ALL"],
      securityOpt: ["no-new-privileges"],
      devices: [{ source: "/dev/null", target: "/dev/void", permissions: "r" }],
      oomScoreAdj: 500,
    };
    const attachments = [{ network: (await network()).name, aliases: [] }];
    const id = await startTask(engine, { image, options, environment: { TEXT: "a=b\n$c" } }, { attachments });
    expect((await inspect(id)).HostConfig.LogConfig).toMatchObject({ Config: { "max-size": expect.any(String) } });
    const script = 'echo "$UID ${GROUPS[*]} $PWD $HOSTNAME $TEXT $(ulimit -q)"; cat /proc/sys/net/core/somaxconn';
    expect(await shell(engine, id, script)).toBe("1000 1001 44 /tmp box a=b\n$c 111\n333");
    const files =
      "/etc/hosts /etc/resolv.conf /dev/void /proc/1/oom_score_adj /sys/class/net/eth0/address /proc/1/status";
    expect(await shell(engine, id, `cat ${files}`)).toMatch(
      /192\.0\.2\.9\s+db.*example\.test.*\n500\n02:00:00:00:00:07.*CapBnd:\s+0+\n.*NoNewPrivs:\s+1/s,
    );
  });

  test("the engine records the rest, and no restart policy", async () => {
    const port = await freePort();
    const template = {
      image,
      command: ["true"],
      stopSignal: "SIGQUIT",
      stopGraceMs: 1500,
      limits: { nanoCpus: 5e8, memoryBytes: 64 << 20 },
      hostPorts: [{ hostIp: "127.0.0.1", published: port, target: 53, protocol: "udp" }],
      options: {
        init: true,
        tty: true,
        stdinOpen: true,
        domainname: "example.test",
        privileged: true,
        capAdd: ["CAP_NET_ADMIN"],
        deviceCgroupRules: ["c 1:3 r"],
        deviceRequests: [{ driver: "nvidia", capabilities: ["gpu"] }],
        shmSizeBytes: 1 << 20,
        logging: { driver: "local", options: { "max-size": "1m" } },
        dns: ["192.0.2.53"],
        dnsOptions: ["ndots:2"],
        networkMode: "bridge",
        pid: "host",
        ipc: "shareable",
        uts: "host",
        userns: "host",
        cgroupns: "host",
        cgroupParent: "apps.slice",
        runtime: "runc",
        platform: "linux",
      },
    };
    const id = await engine.createContainer(containerRequest(uniqueName("task"), template));
    const { Config, HostConfig } = await inspect(id);
    expect(Config).toMatchObject({ Tty: true, OpenStdin: true, Domainname: "example.test", StopTimeout: 2 });
    expect(HostConfig).toMatchObject({
      RestartPolicy: { Name: "no" },
      PortBindings: { "53/udp": [{ HostIp: "127.0.0.1", HostPort: `${port}` }] },
      NanoCpus: 5e8,
      Memory: 64 << 20,
      Init: true,
      Privileged: true,
      CapAdd: ["CAP_NET_ADMIN"],
      DeviceCgroupRules: ["c 1:3 r"],
      DeviceRequests: [{ Driver: "nvidia", Count: -1, Capabilities: [["gpu"]] }],
      ShmSize: 1 << 20,
      LogConfig: { Type: "local", Config: { "max-size": "1m" } },
      Dns: ["192.0.2.53"],
      DnsOptions: ["ndots:2"],
      NetworkMode: "bridge",
      PidMode: "host",
      IpcMode: "shareable",
      UTSMode: "host",
      UsernsMode: "host",
      CgroupnsMode: "host",
      CgroupParent: "apps.slice",
      Runtime: "runc",
    });
    expect((await engine.inspectContainer(id))!.stopSignal).toBe("SIGQUIT");
  });

  test("the image's entrypoint can be dropped, and its check is inherited", async () => {
    const own = await shellImage(local, ['ENTRYPOINT ["cat"]', "HEALTHCHECK --interval=7s CMD true"]);
    const id = await startTask(engine, { image: own, entrypoint: [], healthcheck: { retries: 9 } });
    expect(await shell(engine, id, "cat /proc/1/comm")).toBe("bash");
    const healthcheck = { test: ["CMD-SHELL", "true"], intervalMs: 7000, retries: 9 };
    expect(await engine.inspectContainer(id)).toMatchObject({ healthcheck, health: "starting", stopSignal: "SIGTERM" });
    const unchecked = await startTask(engine, { image: own, entrypoint: [], healthcheck: { test: ["NONE"] } });
    expect((await engine.inspectContainer(unchecked))!.healthcheck).toBeUndefined();
  });

  test("binds are read-only or created as asked, and a missing one says what to do", async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "note"), "hello");
    const bind = { type: "bind", source: join(folder, "new"), target: "/new" };
    await expect(startTask(engine, { image, mounts: [bind] })).rejects.toThrow("Create that path");
    const mounts = [
      { ...bind, createHostPath: true },
      { type: "bind", source: folder, target: "/old", readOnly: true },
    ];
    const id = await startTask(engine, { image, mounts });
    expect(await shell(engine, id, ">/new/made; cat /old/note; >/old/note")).toMatch(/hello/);
    expect(await shell(engine, id, ">/old/note")).toContain("Read-only");
    expect(existsSync(join(folder, "new/made"))).toBe(true);
  });

  test("a taken host port says what to do", async () => {
    const template = { image, hostPorts: [{ hostIp: "127.0.0.1", published: await freePort(), target: 80 }] };
    const attachments = [{ network: (await network()).name, aliases: [] }];
    await startTask(engine, template, { attachments });
    await expect(startTask(engine, template, { attachments })).rejects.toThrow("Free that port");
  });

  test.runIf(sealed)("so does a port that a process of the host has", async () => {
    const published = await freePort();
    const server = createServer().listen(published, "127.0.0.1");
    atEnd(() => void server.close());
    await once(server, "listening");
    const template = { image, hostPorts: [{ hostIp: "127.0.0.1", published, target: 80 }] };
    const attachments = [{ network: (await network()).name, aliases: [] }];
    await expect(startTask(engine, template, { attachments })).rejects.toThrow("Free that port");
  });

  test("a paused container is thawed for its signal", async () => {
    const id = await startTask(engine, { image, command: staying("up") });
    await eventually(async () => expect((await engine.readLogs(id, { tail: 1 })).lines).toEqual(["up"]));
    await local.docker.getContainer(id).pause();
    await engine.signalContainer(id, "SIGTERM");
    await eventually(async () => expect((await engine.inspectContainer(id))!.exitCode).toBe(7));
  });

  test.each([
    [{}, ["42", "é".repeat(20_000), "{}"]],
    [{ tty: true }, ["42", "é".repeat(20_000), "{}"]],
    [{ logging: { driver: "none" } }, []],
  ])("logs with %j", async (options, lines) => {
    const id = await startTask(engine, { image, options, command: staying("42", "é".repeat(20_000), "{}") });
    await eventually(async () => expect((await engine.readLogs(id, { tail: 50 })).lines).toEqual(lines));
  });

  test("a create that died before its second network is finished", async () => {
    const attachments = [await network(), await network()].map(({ name }) => ({ network: name, aliases: ["web"] }));
    const request = containerRequest(uniqueName("task"), { image, command: staying() }, { attachments });
    const id = await postContainer(client, request.name, undefined, () => containerBody(request, 41));
    expect(await engine.createContainer(request)).toBe(id);
    expect((await engine.inspectContainer(id))!.attachments).toHaveLength(2);
  });
});

describe("secrets and configs", () => {
  const content = { data: "" };
  const files = [
    { target: "/run/secrets/password", content, uid: 1000, gid: 1001, mode: 0o440 },
    { target: "/at-root", content },
    { target: "/data/inside", content },
  ];
  const contents = Object.fromEntries(files.map(({ target }) => [target, Buffer.from(`hunter2 ${target}\n`)]));
  const request = (template = {}) =>
    containerRequest(uniqueName("files"), { image, command: staying(), files, ...template }, { contents });

  async function leftOf(name: string) {
    const containers = await local.docker.listContainers({ all: true, filters: { name: [`${name}(\\.|$)`] } });
    const { Volumes } = await local.docker.listVolumes({ filters: { label: [`baton.files=${name}`] } });
    return { containers: containers.length, volumes: Volumes?.length ?? 0 };
  }

  test.each([false, true])("they have their owner and mode, and leave nothing (read-only: %s)", async (readOnly) => {
    const data = { type: "volume", source: uniqueName("data"), target: "/data", labels: { kept: "yes" } };
    const wanted = request({ options: { readOnly }, mounts: [data, { type: "tmpfs", target: "/run" }] });
    const id = await engine.createContainer(wanted);
    await engine.startContainer(id);
    const targets = Object.keys(contents).join(" ");
    expect(await shell(engine, id, `cat ${targets}`)).toBe(Object.values(contents).join("").trim());
    expect(await shell(engine, id, `stat -c %u:%g:%a ${targets}`)).toBe("1000:1001:440\n0:0:444\n0:0:444");
    expect(await shell(engine, id, "echo row >/data/rows; >/at-root")).toContain("Read-only");
    expect(JSON.stringify(await inspect(id))).not.toContain("hunter2");
    expect(await leftOf(wanted.name)).toEqual({ containers: 1, volumes: 1 });

    await endTask(engine, id);
    expect(await leftOf(wanted.name)).toEqual({ containers: 0, volumes: 0 });
    expect(await shell(engine, await startTask(engine, { image, mounts: [data] }), "cat /data/*")).toBe("row");
    expect((await local.docker.getVolume(data.source).inspect()).Labels).toEqual({ kept: "yes" });
  });

  test("racing creates, after one that died, leave one container and one volume", async () => {
    const wanted = request();
    await stageFiles(client, wanted, temporaryName(wanted.name));
    const ids = await Promise.all([1, 2, 3, 4].map(() => engine.createContainer(wanted)));
    await engine.startContainer(ids[0]!);
    expect(new Set([...ids, await engine.createContainer(wanted)]).size).toBe(1);
    expect(await shell(engine, ids[0]!, "cat /at-root")).toBe("hunter2 /at-root");
    expect(await leftOf(wanted.name)).toEqual({ containers: 1, volumes: 1 });
  });

  test("nothing is left of a create that was refused, one that died, or a container removed by hand", async () => {
    const [refused, died, removed] = [request({ limits: { memoryBytes: 1 } }), request(), request()];
    await expect(engine.createContainer(refused)).rejects.toThrow("memory");
    expect(await leftOf(refused.name)).toEqual({ containers: 0, volumes: 0 });

    await stageFiles(client, died, temporaryName(died.name));
    await engine.removeContainer(died.name);
    expect(await leftOf(died.name)).toEqual({ containers: 0, volumes: 0 });

    const id = await engine.createContainer(removed);
    await local.docker.getContainer(id).remove();
    await engine.removeContainer(id);
    expect(await leftOf(removed.name)).toEqual({ containers: 0, volumes: 0 });
  });
});

describe("networks", () => {
  test("many made at once in a small pool step past each other, until it is full", async () => {
    const pool = "10.199.0.0/19";
    const all = await Promise.all([1, 2, 3, 4].map(() => network({ pool })));
    expect(new Set(all.map(({ assignable }) => assignable!.first)).size).toBe(4);
    await expect(network({ pool })).rejects.toThrow("no free subnet");
  });

  test("racing callers that would choose different subnets still make one network", async () => {
    const name = uniqueName("net");
    await Promise.all(
      [1, 2, 3, 4].map((i) => engine.ensureNetwork(networkRequest(name, { pool: `10.19${i}.0.0/16` }))),
    );
    const same = (await local.docker.listNetworks()).filter(({ Name }) => Name === name);
    expect(same).toHaveLength(1);
    const id = await startTask(engine, { image }, { attachments: [{ network: name, aliases: [] }] });
    expect((await engine.inspectContainer(id))!.attachments[0]!.address).toMatch(/^10\.19/);
  });

  test("a file's own subnet is used as it is, and a clash says what to do", async () => {
    const settings = { subnet: "10.198.0.0/24", internal: true };
    const own = await engine.ensureNetwork(networkRequest(uniqueName("net"), {}, settings));
    expect(own).toMatchObject({ internal: true, assignable: undefined });
    await expect(engine.ensureNetwork(networkRequest(uniqueName("net"), {}, settings))).rejects.toThrow(
      "another subnet",
    );
  });

  test("on an external network a task keeps its address, or joins at another where the engine allows none", async () => {
    const [chosen, automatic] = [uniqueName("net"), uniqueName("net")];
    const Config = [{ Subnet: "10.197.0.0/24", Gateway: "10.197.0.1" }];
    await local.docker.createNetwork({ Name: chosen, IPAM: { Driver: "default", Config } });
    await local.docker.createNetwork({ Name: automatic });
    const attachments = [chosen, automatic].map((name) => ({ network: name, aliases: [] }));
    const earlier = await startTask(engine, { image }, { attachments });
    const id = await startTask(engine, { image }, { attachments });
    const joined = async (name: string) =>
      (await engine.inspectContainer(id))!.attachments.find((each) => each.network === name)!;
    const before = [await joined(chosen), await joined(automatic)];
    // The engine would now hand out the lower address.
    await endTask(engine, earlier);

    for (const attachment of attachments) await engine.setAttachment(id, { ...attachment, aliases: ["web"] });

    expect(await joined(chosen)).toEqual({ ...before[0], aliases: ["web"] });
    expect(await joined(automatic)).toMatchObject({ address: expect.any(String), aliases: ["web"] });
  });

  test("a network with other settings is reported while in use, and made anew once it is not", async () => {
    const name = uniqueName("net");
    const driverOptions = { "com.docker.network.driver.mtu": "1400" };
    await engine.ensureNetwork(networkRequest(name, {}, { driverOptions }));
    const volume = { type: "volume", source: uniqueName("data"), target: "/data" };
    const mounts = [{ ...volume, driverOptions: { type: "tmpfs", device: "tmpfs" } }];
    const id = await startTask(engine, { image, mounts }, { attachments: [{ network: name, aliases: [] }] });
    const query = { networks: [name, uniqueName("none")], volumes: [volume.source, uniqueName("none")] };

    await engine.ensureNetwork(networkRequest(name, {}, { internal: true }));
    expect(await engine.inventory(query)).toMatchObject({
      networks: [{ stack: name, internal: false, isUsed: true, declaredOptions: Object.keys(driverOptions) }],
      volumes: [{ name: volume.source, driver: "local", options: mounts[0]!.driverOptions }],
    });

    await endTask(engine, id);
    await Promise.all([1, 2, 3].map(() => engine.ensureNetwork(networkRequest(name, {}, { internal: true }))));
    expect((await engine.inventory(query)).networks).toMatchObject([{ internal: true, declaredOptions: [] }]);
  });
});

test.runIf(process.platform === "linux")(
  "an attached run shares a folder, retires a leftover and is removed",
  async () => {
    const [name, folder] = [uniqueName("attached"), scratchFolder()];
    const lines: string[] = [];
    const command = ["bash", "-c", 'trap "exit 7" TERM; >/shared/made; echo up; sleep 600 & wait'];
    const user = `${process.getuid!()}:${process.getgid!()}`;
    const request = {
      name,
      image,
      command,
      user,
      binds: [`${folder}:/shared`],
      onLine: (line: string) => lines.push(line),
    };
    const first = await runAttached(local.endpoint, request);
    await eventually(() => expect(lines).toEqual(["up"]));
    expect(existsSync(join(folder, "made"))).toBe(true);

    const second = await runAttached(local.endpoint, request);
    await first.ended;
    await eventually(() => expect(lines).toEqual(["up", "up"]));
    second.signal("SIGTERM");
    expect(await second.ended).toBe("exit code 7");
    expect(await engine.inspectContainer(name)).toBeUndefined();
  },
);

describe("a call that arrives late", () => {
  const namesOf = async () => (await local.docker.listVolumes()).Volumes.map(({ Name }) => Name);

  test.each<[string, (source: string) => Promise<unknown>]>([
    ["a move has made", (source) => engine.createVolume(source, {})],
    [
      "a task has used",
      async (source) => {
        const mounts = [{ type: "volume", source, target: "/data" }];
        await engine.removeContainer(
          await engine.createContainer(containerRequest(uniqueName("task"), { image, mounts, command: ["true"] })),
        );
      },
    ],
  ])("cannot remove a volume that %s since", async (_who, takeUp) => {
    const name = uniqueName("data");
    const removeNow = async () => engine.removeVolume(name, await engine.announceRemoval(name));
    await engine.createVolume(name, {});
    const late = await engine.announceRemoval(name);
    await removeNow();
    await takeUp(name);
    const later = await engine.announceRemoval(name);
    await takeUp(name);

    for (const removal of [later, late]) await expect(engine.removeVolume(name, removal)).rejects.toThrow("in use");

    expect(await namesOf()).toContain(name);
    await removeNow();
    expect((await namesOf()).filter((one) => [name, late.notice, later.notice].includes(one))).toEqual([]);
    expect(await local.docker.listContainers({ all: true, filters: { label: [`baton.removing=${name}`] } })).toEqual(
      [],
    );
  });

  test("cannot remove or replace the mark of a later move", async () => {
    const name = uniqueName("data");
    await engine.markMoved(name, { to: "later", at: 2 }, 2);

    await engine.markMoved(name, { to: "earlier", at: 1 }, 1);
    await engine.markMoved(name, null, 1);

    expect((await engine.listMovedVolumes())[name]).toEqual({ to: "later", at: 2 });
    await engine.markMoved(name, null, 2);
    expect(await engine.listMovedVolumes()).not.toHaveProperty([name]);
  });
});
