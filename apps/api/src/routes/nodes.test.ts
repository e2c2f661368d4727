import { describe, expect, test } from "vitest";
import { checkAddress } from "../node-check.ts";
import { expectProblem, startCluster } from "../testing/cluster.ts";
import { startStandInEngine } from "../testing/stand-in-engine.ts";

describe("adding a node", () => {
  test("records what the engine says, takes the endpoint's host as the address, and warns of plain TCP", async () => {
    const { client } = await startCluster();
    const { endpoint } = await startStandInEngine();
    const node = await client.addNode({ name: "n1", endpoint, labels: { zone: "east" } });
    expect(node).toMatchObject({ address: "127.0.0.1", role: "manager", engine: { version: "20.10.24" } });
    expect(node.warnings).toContainEqual(expect.stringContaining("plain TCP"));
    expect(await client.nodes()).toMatchObject([{ name: "n1", labels: { zone: "east" }, tasks: 0 }]);
  });

  test("again keeps its address; under another name it is refused", async () => {
    const { client, request } = await startCluster();
    const { endpoint } = await startStandInEngine();
    await client.addNode({ name: "n1", endpoint, address: "10.0.0.11" });
    expect((await client.addNode({ name: "n1", endpoint })).address).toBe("10.0.0.11");
    await expectProblem(request("POST", "/v1/nodes", { name: "n2", endpoint }), 409, "conflict");
  });

  test("says what is wrong, and adds nothing", async () => {
    const { client, request, dataDir } = await startCluster();
    const add = (endpoint: string, address?: string) => request("POST", "/v1/nodes", { name: "n1", endpoint, address });
    const windows = await startStandInEngine({ OSType: "windows" });
    expect((await expectProblem(add(windows.endpoint), 422, "unavailable")).detail).toContain("windows");
    expect((await expectProblem(add(windows.endpoint, "203.0.113.5"), 422, "invalid")).detail).toContain("public");
    expect((await expectProblem(add(`unix://${dataDir}/none`), 422, "unavailable")).detail).toContain(
      `${dataDir}/none`,
    );
    expect((await expectProblem(add("n1:2375"), 422, "invalid")).detail).toContain("ssh://USER@HOST");
    expect((await expectProblem(add("ssh://me:sesame@127.0.0.1"), 422, "invalid")).detail).not.toContain("sesame");
    expect(await client.nodes()).toEqual([]);
  });
});

describe("a node's address", () => {
  test.each(["10.1.2.3", "172.31.0.1", "192.168.1.1", "100.101.0.1", "fd00::1"])("%s is private", (address) => {
    expect(checkAddress(address)).toEqual([]);
  });

  test.each(["203.0.113.5", "172.32.0.1", "2001:db8::1", "::ffff:203.0.113.5"])("%s needs the flag", (address) => {
    expect(() => checkAddress(address)).toThrow(/--allow-public-address/);
    expect(checkAddress(address, true)).toEqual([expect.stringContaining("firewall")]);
  });

  test.each(["0.0.0.0", "::", "::ffff:0.0.0.0", "224.0.0.1", "web1", ""])("%j is refused even so", (address) => {
    expect(() => checkAddress(address, true)).toThrow(/not the IP address of a host/);
  });
});

test("a node is changed, and removed only when empty or by force", async () => {
  const { client, request, script } = await startCluster();
  await script.deployed();
  await client.updateNode("n1", { addLabels: { a: "1", b: "2" } });
  const node = await client.updateNode("n1", { removeLabels: ["a"], availability: "drain" });
  expect(node).toMatchObject({ availability: "drain", tasks: 1, services: ["shop_web"] });
  expect(node.labels).toEqual({ b: "2" });
  await expectProblem(request("PATCH", "/v1/nodes/n1", { address: "203.0.113.5" }), 422, "invalid");
  await expectProblem(request("PATCH", "/v1/nodes/n9", {}), 404, "not-found");

  await expectProblem(request("DELETE", "/v1/nodes/n1?force=false"), 409, "conflict");
  await client.removeNode("n1", { force: true });
  expect((await client.node("n1")).removing).toBe(true);
  await script.node("n2");
  await client.removeNode("n2");
  expect(await client.nodes()).toHaveLength(1);
});

test("the network is enabled once every node has joined", async () => {
  const { client, request, script } = await startCluster();
  await expectProblem(request("POST", "/v1/network/enable"), 409, "conflict");
  await script.node("n1");
  await script.node("n2");
  expect((await client.network()).state).toBe("disabled");
  expect((await client.enableNetwork()).state).toBe("joining");
  await script.node("n1", { overlay: true });
  await script.node("n2", { overlayProblem: "Port 2377 is closed." });
  expect(await client.network()).toMatchObject({ state: "failed", nodes: [{ joined: true }, { joined: false }] });
  await script.node("n2", { overlay: true });
  expect((await client.network()).state).toBe("enabled");
});
