import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { archiveOf, type Build, readBuild } from "./build.ts";
import { readFacts } from "./facts.ts";
import { activateStep } from "./install.ts";
import { installOfficialNode } from "./node-runtime.ts";
import { RUN_SCRIPT } from "./remote-host.ts";
import { bareServer, localHost } from "./testing/local-host.ts";

const buildOf = (id: string): Build => ({
  id,
  version: "0.2.0",
  files: new Map([
    ["dist/baton.js", Buffer.from(`#!/bin/sh\necho 0.2.0`)],
    ["dist/systemd/baton.service", Buffer.from(id)],
  ]),
});

// The steps are written for a Linux host's tools.
describe.runIf(process.platform === "linux")("the steps on a host", () => {
  test("probe reads the system and its settings", async () => {
    const { host, write } = await localHost({ systemctl: '[ "$3" = baton@edge ]' });
    write("etc/os-release", 'ID=ubuntu\nVERSION_ID="24.04"\n');
    expect(readFacts(await host.run("probe"))).toMatchObject({ os: "ubuntu", osVersion: "24.04", hasSystemd: false });

    for (const path of ["run/systemd/system/x", "opt/baton/builds/b1/x"]) write(path, "");
    write("etc/baton/baton.env", "BATON_LISTEN=:1\n");
    write("usr/local/bin/node", "#!/bin/sh\necho v22.3.0");
    write("proc/net/tcp", "0: 0100007F:1E14 00000000:0000 0A\n1: 0100007F:0050 00000000:0000 01\n");
    const facts = readFacts(await host.run("probe"));
    expect(facts).toMatchObject({
      builds: ["b1"],
      units: ["baton@edge"],
      listeningPorts: [7700],
      settings: { BATON_LISTEN: ":1" },
    });
    expect(facts.nodes[0]!.version).toBe("22.3.0");
  });

  test.each([0, 100])("Redis's and nftables' services never start or stop, when apt exits with %i", async (code) => {
    const { host, calls, root } = await localHost({ "apt-get": `echo "E: No space"; exit ${code}` });

    const failure = await host
      .run("install_packages", ["docker.io", "redis-server", "nftables"])
      .then(() => "", String);

    expect(failure.includes("E: No space")).toBe(code !== 0);
    expect(existsSync(join(root, "opt/baton/.installing"))).toBe(code !== 0);
    expect(calls().filter((call) => /systemctl|install/.test(call))).toEqual([
      "systemctl mask --quiet --runtime redis-server.service",
      "systemctl mask --quiet --runtime nftables.service",
      expect.stringMatching(/install --no-install-recommends --no-remove docker.io redis-server nftables$/),
      ...["redis-server", "nftables"].flatMap((name) => [
        `systemctl unmask --quiet --runtime ${name}.service`,
        `systemctl disable --quiet ${name}.service`,
      ]),
    ]);
  });

  test("an upload that is cut short, or a Node that does not run, leaves nothing", async () => {
    const { host, root } = await localHost();
    const archive = await buffer(archiveOf(buildOf("b1")));

    await expect(host.run("receive_build", ["b1"], [archive.subarray(0, -4)])).rejects.toThrow("receive build");
    expect((await host.run("receive_node", [], [gzipSync("#!/bin/sh\nexit 1")])).one("runs")).toBeUndefined();

    expect(readdirSync(join(root, "opt/baton"), { recursive: true, encoding: "utf8" }).toSorted()).toEqual([
      "bin",
      "builds",
    ]);
  });

  test("a build that keeps crashing is replaced by the one before, and three builds are kept", async () => {
    const { host, root, calls } = await localHost({
      systemctl: '[ "$1" != is-failed ]',
      journalctl: `grep -q b4 "$BATON_SETUP_ROOT/etc/systemd/system/baton.service" && yes Scheduled restart job | head -n 5 && echo It broke`,
    });
    await host.run("link_node", ["/bin/sh"]);
    const units = ["baton@worker", "baton@edge"];
    for (const id of ["b1", "b2", "b3", "b4"]) {
      await host.run("receive_build", [id], archiveOf(buildOf(id)));
      await host.run("activate", [id, "", ...units]);
    }
    expect(calls().slice(-4)).toEqual(
      expect.arrayContaining(["systemctl restart baton@worker", "systemctl reload baton@edge"]),
    );
    expect(readdirSync(join(root, "opt/baton/builds"))).toEqual(["b2", "b3", "b4"]);

    // Another worker, or a stale state, can make a host look ready.
    const isReady = async () => true;
    const probed = { host, facts: bareServer({ units, currentBuild: "b2" }) };
    await expect(activateStep(probed, { units }, buildOf("b4"), { isReady }).run()).rejects.toThrow(
      /It broke\n.*back on .* b2/,
    );

    expect(readlinkSync(join(root, "opt/baton/current"))).toMatch(/b2$/);
    expect(readFileSync(join(root, "etc/systemd/system/baton.service"), "utf8")).toBe("b2");
  }, 120_000);

  test("an upgrade keeps the build that ran and a copy of its unit, also after uploads that were interrupted", async () => {
    const { host, root } = await localHost();
    await host.run("link_node", ["/bin/sh"]);
    for (const id of ["b1", "b2", "b3", "b4"]) {
      await host.run("receive_build", [id], archiveOf(buildOf(id)));
      if (id === "b1" || id === "b4") await host.run("activate", [id, "", "baton@edge"]);
    }
    expect(readdirSync(join(root, "opt/baton/builds"))).toEqual(["b1", "b3", "b4"]);
    expect(readFileSync(join(root, "etc/systemd/system/baton.service~"), "utf8")).toBe("b1");
  });

  test("a script that is cut short is not run", () => {
    const outputOf = (input: string) => spawnSync("sh", ["-c", RUN_SCRIPT], { input, encoding: "utf8" }).stdout;
    expect([outputOf("echo whole\0"), outputOf("echo wh")]).toEqual(["whole\n", ""]);
  });

  test("the official Node is installed only with the pinned checksum", async () => {
    const { host, root, write } = await localHost();
    write("node-v24.0.0-linux-x64/bin/node", "#!/bin/sh\necho v24.0.0");
    const archive = execFileSync("tar", ["-cz", "-C", root, "node-v24.0.0-linux-x64"]);
    const server = createServer(({ url }, response) =>
      url === "/dist/v24.0.0/node-v24.0.0-linux-x64.tar.gz" ? response.end(archive) : response.writeHead(404).end(),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const env = { NODEJS_ORG_MIRROR: `http://127.0.0.1:${(server.address() as AddressInfo).port}/dist/` };
    const install = (version: string, x64: string) =>
      installOfficialNode(host, "x64", env, { version, sha256: { x64 } });
    const checksum = createHash("sha256").update(archive).digest("hex");

    await expect(install("24.0.1", checksum)).rejects.toThrow("HTTP 404");
    await expect(install("24.0.0", "0".repeat(64))).rejects.toThrow("does not have the checksum");
    expect(existsSync(join(root, "opt"))).toBe(false);
    await install("24.0.0", checksum);
    expect(execFileSync(join(root, "opt/baton/bin/node"), { encoding: "utf8" })).toBe("v24.0.0\n");
  });

  test("a secret key is made once, and one that is there is kept", async () => {
    const { host, write } = await localHost();
    write("data/token", "");
    const read = async () => (await host.run("read_secret_key", ["/data"])).file("secret-key");
    const key = await read();
    expect(key).toMatch(/^[\da-f]{64}$/);
    expect(await read()).toBe(key);
  });
});

test("a build has each dependency's own versions, through links too, and nothing native or unused", async () => {
  const { root, write } = await localHost();
  const add = (folder: string, version: string, more = {}) =>
    write(`${folder}/package.json`, JSON.stringify({ version, ...more }));
  write("app/dist/baton.js", "#!/usr/bin/env node\nrun()");
  add("store/node_modules/a", "a1", { dependencies: { b: "2", c: "1" }, optionalDependencies: { native: "1" } });
  write("store/node_modules/a/addon.node", "");
  for (const [name, version] of Object.entries({ b: "b2", c: "c1", native: "n1" }))
    add(`store/node_modules/${name}`, version);
  add("node_modules/b", "b1");
  add("node_modules/unused", "u1");
  symlinkSync(join(root, "store/node_modules/a"), join(root, "node_modules/a"));
  const manifest = { name: "baton", version: "1.0.0", dependencies: { a: "1", b: "1" } };
  const read = (dependencies: Record<string, string> = manifest.dependencies) =>
    readBuild(join(root, "app/dist"), { ...manifest, dependencies });

  const { files, id } = read();

  const packages = [...files].filter(([path]) => path.startsWith("node_modules"));
  expect(
    Object.fromEntries(packages.map(([path, content]) => [dirname(path), JSON.parse(String(content)).version])),
  ).toEqual({
    "node_modules/a": "a1",
    "node_modules/b": "b1",
    "node_modules/a/node_modules/b": "b2",
    "node_modules/c": "c1",
  });
  expect(String(files.get("dist/baton.js"))).toBe("#!/opt/baton/bin/node\nrun()");
  expect(read().id).toBe(id);
  write("node_modules/b/index.js", "");
  expect(read().id).not.toBe(id);
  expect(() => read({ "no-such-package": "1" })).toThrow("lacks the package no-such-package");
});
