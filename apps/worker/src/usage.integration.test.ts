import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { statfsSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import {
  appImage,
  listed,
  localEngine,
  sealed,
  startBaton,
  startHost,
  succeeds,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { expect, onTestFinished, test } from "vitest";

test.runIf(sealed)(
  "stats agree with Docker, and a low disk is reported once for each node, also a remote one",
  async () => {
    const notices: any[] = [];
    const receiver = createServer(
      (request, response) => void json(request).then((body) => response.end(`${notices.push(body)}`)),
    );
    await once(receiver.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => receiver.close().closeAllConnections());
    const BATON_WEBHOOK_URL = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/hook`;
    const [baton, local, host, image] = await Promise.all([
      startBaton({ BATON_WEBHOOK_URL, BATON_WEBHOOK_SECRET: "sixteen bytes or more" }),
      localEngine(),
      startHost(),
      appImage(),
    ]);
    const stack = uniqueName("shop");
    const service = (command: string[], limits = {}) => ({
      image,
      command,
      stop_signal: "SIGKILL",
      deploy: { update_config: { monitor: "0s" }, resources: { limits } },
    });
    const busy = ["node", "-e", "globalThis.kept = Buffer.alloc(64 << 20, 1); console.log('filled'); for (;;);"];
    await succeeds(
      baton.deploy(stack, { busy: service(busy, { cpus: "0.2", memory: "256M" }), idle: service(["sleep", "900"]) }),
    );

    const stats = await until("the memory to be filled", async () => {
      const answer: any = await (await baton.api("/v1/stats")).json();
      return answer.tasks[0]?.usage?.memoryBytes > 64 << 20 && answer.tasks[0].usage.cores > 0 && answer;
    });
    const [container] = await local.docker.listContainers({ filters: { name: [`${stack}_busy.1`] } });
    const { usage } = (await local.docker.getContainer(container!.Id).stats({ stream: false })).memory_stats;
    const [working, idle] = stats.tasks;
    expect(working.usage.memoryBytes).toBeLessThanOrEqual(usage * 1.05);
    expect(working.usage.cores).toBeLessThan(0.3);
    expect([idle.usage.cores, idle.usage.memoryBytes < 16 << 20]).toEqual([0, true]);
    expect(stats.nodes[0].usage.memoryBytes).toBeGreaterThanOrEqual(working.usage.memoryBytes + idle.usage.memoryBytes);
    expect(await succeeds(baton.cli("stats"))).toMatch(
      /_busy\.1 +\S+ +0\.\d\d \/ 0\.2 +[\d.]+ MiB \/ 256 MiB\n.*FREE DISK/s,
    );
    await succeeds(baton.cli("rm", stack));

    await succeeds(baton.cli("node", "add", host.name, host.endpoint));
    const doctor = async (level: string) =>
      until(`both disks to read ${level}`, async () => {
        const findings = await listed<any>(baton, "doctor").catch(() => []);
        return (
          findings.filter((one) => one.subject === "Disk" && one.level === level && / free/.test(one.message))
            .length === 2
        );
      });
    const sent = (type: string) =>
      notices
        .filter((notice) => notice.type === type)
        .map(({ data }): string => data.node)
        .toSorted();
    // Both engines keep their data in this file's own /run, which is made smaller and not filled.
    const { blocks, bfree, bsize } = statfsSync("/run");
    const resize = (bytes: number) => execFileSync("mount", ["-o", `remount,size=${Math.round(bytes)}`, "/run"]);
    onTestFinished(() => void resize(blocks * bsize));
    resize(((blocks - bfree) * bsize) / 0.95);

    await doctor("warning");
    await doctor("warning");
    const metrics = await (await baton.api("/metrics")).text();
    for (const { name } of [local, host])
      expect(metrics).toContain(`baton_node_disk_size_bytes{node="${name}"} ${statfsSync("/run").blocks * bsize}\n`);
    resize(blocks * bsize);
    await doctor("ok");

    await until("the notices", () => sent("node.disk-recovered").length === 2);
    expect(sent("node.disk-low")).toEqual([host.name, local.name]);
    expect(await host.docker.listContainers({ all: true, filters: { label: ["baton.measures-disk"] } })).toEqual([]);
  },
);
