import { describe, expect, test } from "vitest";
import { contextNameFor, withContext } from "./context-name.ts";
import { apiOf, type HostFacts } from "./facts.ts";
import { checkJoinAddress, planJoin, prepareJoin } from "./join.ts";
import { planSetup, type Request } from "./plan.ts";
import { Report } from "./remote-host.ts";
import { parseSettings, withSettings } from "./settings-file.ts";
import { bareServer } from "./testing/local-host.ts";

const mac = { version: "22.1.0", platform: "darwin", arch: "arm64", isSelfContained: true };
const linux = { ...mac, platform: "linux", arch: "x64" };
const plan = (facts: Partial<HostFacts>, request: Partial<Request> = {}) =>
  planSetup(bareServer(facts), { host: "web1", build: { id: "b2", version: "0.2.0" }, client: mac, ...request });

const docker = { group: "docker", version: "28.1.0", containers: 3 };
const rest = ["redis-server", "nftables", "iptables"];

test.each<[Partial<HostFacts>, string[]]>([
  [{}, ["docker.io", ...rest]],
  [{ osVersion: "13", hasAppArmor: true }, ["docker.io", "docker-cli", "apparmor", ...rest]],
  [{ os: "ubuntu", osVersion: "22.04" }, ["docker.io", ...rest]],
  [{ os: "ubuntu", osVersion: "24.04" }, ["docker.io", ...rest]],
  [{ docker }, rest],
  [{ programs: ["apt-get", "dockerd", "valkey-server", "nft", "iptables"] }, ["iproute2", "openssh-client", "python3"]],
  [{ docker, settings: { BATON_REDIS_URL: "redis://db" } }, ["nftables", "iptables"]],
  [{ docker, unfinishedPackages: ["docker.io", "nftables"] }, [...rest, "docker.io"]],
])("a host with %j gets %j", (facts, packages) => {
  expect(plan(facts)).toMatchObject({ packages, warnings: [] });
});

test.each<[Partial<HostFacts>, typeof mac, string]>([
  [{ nodes: [{ version: "20.19.0", path: "/usr/bin/node" }] }, linux, "host"],
  [{ nodes: [{ version: "20.9.0", path: "/usr/bin/node" }] }, linux, "client"],
  [{ nodes: [{ version: "24.1.0", path: "/root/.nvm/bin/node" }] }, linux, "client"],
  [{ nodes: [{ version: "24.1.0", path: "/usr/bin/snap" }] }, mac, "official"],
  [{ arch: "arm64" }, mac, "official"],
  [{ arch: "arm64" }, linux, "official"],
  [{}, { ...linux, isSelfContained: false }, "official"],
  [{ ownNode: "24.1.0" }, linux, "kept"],
  [{ ownNode: "22.1.0" }, mac, "official"],
])("Node for %j from %j is the %s one", (facts, client, source) => {
  expect(plan(facts, { client }).node.source).toBe(source);
});

test("a host keeps its roles, and a build that it has is not sent again", () => {
  expect(plan({})).toMatchObject({ units: ["baton"], hasApi: true, needsUpload: true });
  expect(plan({ docker }, { joinAt: "10.0.0.7" })).toMatchObject({
    units: ["baton@worker", "baton@edge"],
    hasApi: false,
    packages: ["nftables", "iptables"],
  });
  const units = ["baton@api", "baton@edge"];
  expect(plan({ units, builds: ["b2"], listeningPorts: [80, 7700] })).toMatchObject({
    units,
    needsUpload: false,
    warnings: [],
  });
});

test.each<[Partial<HostFacts>, Partial<Request>, string]>([
  [{ os: "Darwin", hasSystemd: false }, {}, "not Linux with systemd"],
  [{ os: "fedora", programs: [] }, {}, "no apt-get"],
  [{ version: "0.10.0" }, {}, "--allow-downgrade"],
  [{ docker: { ...docker, version: "19.03.8" } }, {}, "20.10 or later"],
  [{ docker: { ...docker, group: "root" } }, {}, "groupadd"],
  [{ listeningPorts: [7700] }, {}, "the API's port"],
  [{ freeBytes: 2 ** 28 }, {}, "256 MiB free"],
  [{ arch: "riscv64" }, {}, "no Node for riscv64"],
  [{ settings: { BATON_LISTEN: "nonsense" } }, {}, "baton.env, BATON_LISTEN"],
  [{}, { joinAt: "10.0.0.8" }, "It has: 203.0.113.7, 10.0.0.7"],
  [{ units: ["baton"] }, { joinAt: "10.0.0.7" }, "a Baton of its own"],
])("%j with %j is refused", (facts, request, advice) => {
  expect(() => plan(facts, request)).toThrow(advice);
});

test("another system, a taken port 80 and a downgrade that was asked for go ahead", () => {
  const { warnings } = plan({ osVersion: "11", listeningPorts: [80], version: "1.0.0" }, { allowDowngrade: true });
  expect(warnings).toEqual([expect.stringContaining("port 80"), expect.stringContaining("not debian 11")]);
});

test("the API is looked for where the host's settings put it", () => {
  const settings = { BATON_LISTEN: ":7800", BATON_API_TLS_CERT: "/etc/cert" };
  expect(apiOf(bareServer({ settings })).origin).toBe("https://127.0.0.1:7800");
});

test("a settings file keeps its other lines, and any value", () => {
  const value = `a "b" 'c' $d \\e #f`;
  const text = withSettings("# Note\nA=1#2\nB='old'\n", { B: value });
  expect(text).toMatch(/^# Note\nA=1#2\nB=[^\n]*\n$/);
  expect(parseSettings(text)).toEqual({ A: "1#2", B: value });
});

test("a context is never taken from another host, and only a new one becomes current", () => {
  const saved = { current: "default", contexts: [{ name: "live", url: "ssh://root@web1" }] };
  const at = (host: string) => ({ host, user: "ann", api: "" });
  expect([at("web1"), at("web2")].map((host) => contextNameFor(host, undefined, saved))).toEqual(["live", "web2"]);
  expect(() => contextNameFor(at("web2"), "live", saved)).toThrow("baton context rm live");
  expect(() => contextNameFor(at("web2"), "default", saved)).toThrow("another --name");
  expect(["live", "next"].map((name) => withContext(saved, { name, url: "" }).current)).toEqual(["default", "next"]);
});

describe("joining", () => {
  const probed = (facts: Partial<HostFacts>, says = "") => ({
    host: { name: "web1", run: async () => new Report(says) },
    facts: bareServer({ version: "0.2.0", currentBuild: "b2", ...facts }),
  });
  const onRedis = (BATON_REDIS_URL: string) => probed({ settings: { BATON_REDIS_URL } });

  test.each(["203.0.113.7", "127.0.0.1", "fd00::1", "web2"])("%s is no address to join at", (address) => {
    expect(() => checkJoinAddress(address)).toThrow("not a private IPv4 address");
  });

  test.each([
    [probed({ version: "0.1.0" }), probed({}), "First run: baton setup web1"],
    [probed({}, "baton:address=203.0.113.7"), probed({}), "no private address"],
    [probed({}), onRedis("redis://10.9.9.9"), "in another cluster"],
    [onRedis("redis://localhost"), probed({}), "Only web1 itself"],
    [onRedis("rediss://db?ca=/etc/ca.pem"), probed({}), "TLS files"],
  ])("refusal %#", async (first, joining, advice) => {
    await expect(planJoin(first, joining, "10.0.0.8", "0.2.0")).rejects.toThrow(advice);
  });

  test("a cluster's own Redis, key and shared settings are passed on, if Redis can be reached", async () => {
    const shared = { BATON_REDIS_URL: "redis://:pw@10.0.0.2", BATON_SECRET_KEY: "key", BATON_ACME_EMAIL: "a@b" };
    const first = probed({ settings: { ...shared, BATON_TOKEN: "private", BATON_NODE_NAME: "web1" } });
    const joining = probed({}, "baton:connected=yes");
    const join = await planJoin(first, joining, "10.0.0.8", "0.2.0");

    const file = await prepareJoin(first, joining, "10.0.0.8", join);

    expect(parseSettings(file)).toEqual({ ...shared, BATON_NODE_ADDRESS: "10.0.0.8" });
    await expect(prepareJoin(first, probed({}), "10.0.0.8", join)).rejects.toThrow(
      "cannot reach Redis at 10.0.0.2:6379",
    );
  });
});
