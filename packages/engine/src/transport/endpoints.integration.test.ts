import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { atEnd, type Host, localEngine, sealed, sleep, startHost, type TestEngine } from "@baton/infra/bed";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { describeUnknownHost, type Engine, type EngineTools, openEngine } from "../index.ts";
import { eventually } from "../testing/contract.ts";
import { type Authority, certificateAuthority, pathWithSshConfig, sshKeyPair, startSshd } from "../testing/servers.ts";
import { endTask, shell, shellImage, startTask, staying } from "../testing/shell-image.ts";

function open(endpoint: string, credentials = {}) {
  const engine = openEngine(endpoint, credentials);
  atEnd(() => engine.close());
  return engine;
}

/** Uses each shape of exchange: plain calls, a large upload, an exec, a log and a long-lived stream. */
async function expectToWork(engine: Engine & EngineTools, image: string) {
  const actions: string[] = [];
  const stop = new AbortController();
  const { ended } = await engine.watchContainers("watched", ({ action }) => actions.push(action), stop.signal);
  const files = [{ target: "/run/secrets/big", content: { data: "" } }];
  const id = await startTask(
    engine,
    { image, files, command: staying("up"), labels: { watched: "yes" } },
    { contents: { "/run/secrets/big": Buffer.alloc(1024 * 1024, "x") } },
  );
  const sizes = await Promise.all(Array.from({ length: 12 }, () => shell(engine, id, "stat -c %s /run/secrets/big")));
  expect(new Set(sizes)).toEqual(new Set(["1048576"]));
  await eventually(async () => expect((await engine.readLogs(id, { tail: 5 })).lines).toEqual(["up"]));
  const command = ["sh", "-c", "cat; exit 4"];
  const execution = await engine.exec({ container: id, command, stdin: true, environment: {} }, stop.signal);
  execution.input.end("echo");
  expect(await Readable.from(execution.output).toArray()).toEqual([{ stream: "stdout", bytes: Buffer.from("echo") }]);
  expect(await execution.exitCode()).toBe(4);
  const followed = engine.streamLogs({ container: id, follow: true }, stop.signal)[Symbol.asyncIterator]();
  expect((await followed.next()).value).toMatchObject([{ text: "up" }]);
  await followed.return?.();
  await endTask(engine, id);
  await eventually(() => expect(actions).toEqual(["die", "destroy"]));
  stop.abort();
  await ended;
}

describe.runIf(sealed)("tcp://", () => {
  let host: Host;
  let image: string;
  let authority: Authority;
  let secure: string;
  const text = (path: string) => readFileSync(path, "utf8");
  async function credentials(issuer = authority, trusted = authority) {
    const { cert, key } = await issuer.issue("client", "extendedKeyUsage=clientAuth");
    return { tlsCa: text(trusted.ca), tlsCertificate: text(cert), tlsKey: text(key) };
  }

  beforeAll(async () => {
    authority = await certificateAuthority();
    host = await startHost({
      plainTcp: false,
      async flags(address) {
        const { cert, key } = await authority.issue("server", `subjectAltName=IP:${address}`);
        const tls = ["--tlsverify", `--tlscacert=${authority.ca}`, `--tlscert=${cert}`, `--tlskey=${key}`];
        return [...tls, `--host=tcp://${address}:2376`, "--label=zone=a=b"];
      },
    });
    secure = `tcp://${host.address}:2376`;
    image = await shellImage(host);
  });

  test("mutual TLS works", async () => {
    const engine = open(`tcp://${host.address}`, await credentials());
    expect(await engine.facts()).toMatchObject({ hostname: host.name, labels: { zone: "a=b" }, swarm: "none" });
    await expectToWork(engine, image);
  });

  test("each fault of TLS has its own advice", async () => {
    const [good, stranger] = [await credentials(), await certificateAuthority()];
    await expect(open(secure).ping()).rejects.toThrow("asks for TLS");
    await expect(open(secure, await credentials(authority, stranger)).ping()).rejects.toThrow("--tls-ca");
    const foreign = await credentials(stranger);
    await expect(open(secure, foreign).ping()).rejects.toThrow("refused the client certificate");
    await expect(open(secure, { ...good, tlsKey: foreign.tlsKey }).ping()).rejects.toThrow("a matching pair");
  });

  test("an engine that is stopping its containers to shut down does not say when it started", async () => {
    const leaving = await startHost();
    const [engine, image] = [open(leaving.endpoint), await shellImage(leaving)];
    const quick = await startTask(engine, { image, command: staying("up") });
    await startTask(engine, { image, command: ["sleep", "600"], stopGraceMs: 60_000 });
    await eventually(async () => expect((await engine.readLogs(quick, { tail: 1 })).lines).toEqual(["up"]));
    const exits: string[] = [];
    const events = await leaving.docker.getEvents({ filters: { container: [quick], event: ["die"] } });
    events.on("data", (event) => exits.push(String(event))).on("error", () => {});

    void leaving.stop();
    await eventually(() => expect(exits).toHaveLength(1));

    await expect(engine.startedAt()).rejects.toMatchObject({ kind: "unreachable" });
    await leaving.crash();
  });

  test("plain TCP works, also after a restart of the engine and a cut link", async () => {
    const plain = await startHost();
    const engine = open(plain.endpoint);
    await expectToWork(engine, await shellImage(plain));
    await expect(open(plain.endpoint, await credentials()).ping()).rejects.toThrow("does not speak TLS");

    const firstStart = await engine.startedAt();
    const { ended } = await engine.watchContainers("any", () => {}, new AbortController().signal);
    await plain.crash();
    await ended;
    await expect(engine.ping()).rejects.toMatchObject({ kind: "unreachable" });
    await plain.start();
    expect(await eventually(() => engine.startedAt())).toBeGreaterThan(firstStart);

    await plain.cut();
    const underWay = engine.listContainers("any").catch((error) => error);
    // It takes the kept-alive connection, so the ping has to open one.
    await sleep(0);
    await eventually(() => expect(engine.ping()).rejects.toThrow("cannot be reached"));
    expect(await underWay).toMatchObject({ kind: "unreachable", message: expect.stringContaining("was lost") });
    await plain.mend();
    await eventually(() => engine.ping());
  });
});

describe.runIf(sealed)("ssh://", () => {
  let local: TestEngine;
  let image: string;
  beforeAll(async () => {
    local = await localEngine();
    image = await shellImage(local);
  });

  async function server(settings?: string[]) {
    const sshd = await startSshd(settings);
    const endpoint = `ssh://root@127.0.0.1:${sshd.port}${local.socketPath}`;
    const good = { sshKey: sshd.userKey.privateKey, sshHostKeys: [sshd.hostKey.fingerprint] };
    return { ...sshd, endpoint, good };
  }

  test("everything goes over one connection, which is opened again when lost", async () => {
    const sshd = await server();
    const engine = open(sshd.endpoint, sshd.good);
    await expectToWork(engine, image);
    expect(sshd.logins()).toBe(1);

    const { ended } = await engine.watchContainers("any", () => {}, new AbortController().signal);
    sshd.dropConnections();
    await ended;
    await eventually(() => engine.ping());
    expect(sshd.logins()).toBe(2);
  });

  test("where forwarding is off, the host's docker command is used", async () => {
    const sshd = await server(["DisableForwarding yes"]);
    await expectToWork(open(sshd.endpoint, sshd.good), image);
    expect(sshd.logins()).toBe(1);
  });

  test("with no stored keys, ssh's own configuration names the host, the keys and a jump host", async () => {
    const [jump, sshd] = [await server(), await server()];
    const config = [
      ["Host far", "HostName 127.0.0.1", `Port ${sshd.port}`, `IdentityFile ${sshd.userKey.path}`, "ProxyJump jump"],
      ["Host jump", "HostName 127.0.0.1", `Port ${jump.port}`, `IdentityFile ${jump.userKey.path}`],
    ];
    const knownHosts = [jump, sshd].map(({ port, hostKey }) => `[127.0.0.1]:${port} ${hostKey.publicKey}`);
    vi.stubEnv("PATH", pathWithSshConfig(config.flat(), knownHosts));
    vi.stubEnv("SHELL", "/usr/sbin/nologin");
    onTestFinished(() => void vi.unstubAllEnvs());

    expect((await open(`ssh://far${local.socketPath}`).facts()).hostname).toBe(local.name);
    expect([jump.logins(), sshd.logins()]).toEqual([1, 1]);
    // A stored host key is still the only one that counts.
    const pinned = open(`ssh://far${local.socketPath}`, { sshHostKeys: [jump.hostKey.fingerprint] });
    await expect(pinned.ping()).rejects.toThrow("is not the one on record");
  });

  test("a known_hosts line for the host's less preferred key is enough", async () => {
    const { endpoint, good, otherHostKey } = await server();
    const engine = open(endpoint, { ...good, sshHostKeys: [`somewhere ${otherHostKey.publicKey}`] });
    expect((await engine.facts()).hostname).toBe(local.name);
  });

  test("an unknown, changed or revoked host key stops the connection before the login", async () => {
    const { endpoint, good, hostKey, port, logins } = await server();
    const accept = `--ssh-host-key ${hostKey.fingerprint}`;
    const ping = (sshHostKeys: string[]) => open(endpoint, { ...good, sshHostKeys }).ping();
    await expect(ping([])).rejects.toThrow(accept);
    await expect(ping([(await sshKeyPair()).fingerprint])).rejects.toThrow("is not the one on record");
    await expect(ping([hostKey.fingerprint, `@revoked * ${hostKey.publicKey}`])).rejects.toThrow("host key");
    expect(await describeUnknownHost({ host: "127.0.0.1", port })).toContain(accept);
    expect(logins()).toBe(0);
  });

  test("a wrong key and a missing engine each say what to do", async () => {
    const { endpoint, good } = await server();
    const sshKey = (await sshKeyPair()).privateKey;
    await expect(open(endpoint, { ...good, sshKey }).ping()).rejects.toThrow("authorized_keys");
    await expect(open(endpoint, { ...good, sshKey: "junk" }).ping()).rejects.toThrow("--ssh-key");
    await expect(open(`${endpoint}.missing`, good).ping()).rejects.toThrow("works, but Docker there does not");
  });
});
