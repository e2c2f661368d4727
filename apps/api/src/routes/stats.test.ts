import { disks } from "@baton/store";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../client.ts";
import { startCluster } from "../testing/cluster.ts";

test("stats sum a node's containers, name a node that gives none, and show a stack's token only its own", async () => {
  const { client, script, store, url, request } = await startCluster();
  await script.deployed();
  await script.task({ containerId: "c1" });
  await script.node("n2", { state: "lost" });
  await script.task({ id: "t2", slot: "2", node: "id-n2", containerId: "c2" });
  const disk = { totalBytes: 1000, freeBytes: 50, totalInodes: 10, freeInodes: 9, isLow: true, at: 2000 };
  await script.put(disks, "id-n1", disk);
  const asked: unknown[] = [];
  const usage = (containers, pipe) => {
    asked.push(containers);
    return pipe.send(
      (containers ?? ["c1", "foreign"]).map((container) => ({ container, cores: 0.25, memoryBytes: 100 })),
    );
  };
  const life = new AbortController();
  onTestFinished(() => life.abort());
  store.relay.serve("id-n1", { usage } as never, life.signal);
  const clientFor = async (stack: string) =>
    new Client({ url, token: (await client.createToken({ name: stack, role: "deploy", stacks: [stack] })).token });

  const all = await client.stats();
  expect(all).toMatchObject({
    tasks: [{ slot: "1", node: "n1", usage: { cores: 0.25, memoryBytes: 100 } }, { slot: "2" }],
    nodes: [
      { name: "n1", usage: { cores: 0.5, memoryBytes: 200 }, disk: { freeBytes: 50, low: true } },
      { name: "n2" },
    ],
    warnings: ["The node n2 gave no figures: it is lost."],
  });
  expect([all.tasks[1]!.usage, all.nodes[1]!.usage]).toEqual([undefined, undefined]);
  expect(await (await clientFor("shop")).stats()).toEqual({ ...all, nodes: [] });

  const other = await clientFor("blog");
  expect(await other.stats()).toEqual({ tasks: [], nodes: [], warnings: [] });
  await expect(other.stats({ stack: "shop" })).rejects.toMatchObject({ problem: { status: 403 } });
  await expect(other.stats({ service: "shop_web" })).rejects.toMatchObject({ problem: { status: 404 } });
  expect(asked).toEqual([null, ["c1"]]);

  const metrics = await (await request("GET", "/metrics")).text();
  for (const line of ['free_bytes{node="n1"} 50', 'size_bytes{node="n1"} 1000', 'low{node="n1"} 1'])
    expect(metrics).toContain(`baton_node_disk_${line}\n`);
});
