import { readFileSync } from "node:fs";
import { freePort, run, until } from "@baton/infra/bed";
import { expect, test } from "vitest";
import { MB } from "../limits.ts";
import { connectHttp2 } from "../testing/clients.ts";
import { childrenOf, listeningOn, startCluster } from "../testing/cluster.ts";
import { published } from "../testing/edge.ts";
import { rapidResets, slowReader } from "../testing/http2-frames.ts";
import { streamingTask } from "../testing/tasks.ts";

const BUDGET_MB = 32;
/** What the process may allocate beyond its size at rest. Keeping every answer below would take twice as much. */
const CAP_MB = 256;
const BODY = Buffer.alloc(120_000);
const [WAVES, CONNECTIONS, STREAMS] = [12, 10, 40];

test.runIf(process.platform === "linux")(
  "under a memory cap, the edge outlasts slow readers and rapid resets",
  async () => {
    const task = await streamingTask(({ url }, response) => response.end(url === "/" ? BODY : "small"));
    const [cluster, port] = [await startCluster(), await freePort()];
    await cluster.write({ ports: [published([task], { published: port, protocol: "http" })] });
    // Node fits its heap to a container's limit by itself, but does not know of one that prlimit sets.
    const edge = cluster.serve({
      BATON_EDGE_HTTP2_MB: `${BUDGET_MB}`,
      NODE_OPTIONS: `--max-old-space-size=${CAP_MB / 2}`,
    });
    await edge.unlessEnded(cluster.edges("the port to open", listeningOn(port)));
    const [child] = childrenOf(edge);
    const restingKb = Number(/VmData:\s*(\d+)/.exec(readFileSync(`/proc/${child}/status`, "utf8"))![1]);
    await run("prlimit", `--pid=${child}`, `--data=${restingKb * 1024 + CAP_MB * MB}`, "--core=0");
    const { ask } = connectHttp2(`http://127.0.0.1:${port}`);
    const expectServed = async () => expect((await ask({ ":path": "/small" })).text).toBe("small");

    for (let wave = 0; wave < WAVES; wave++) {
      const readers = Array.from({ length: CONNECTIONS }, () => slowReader(port, STREAMS));
      await expectServed();
      // The head of an answer is a frame of at least 10 bytes, and settings take under 100.
      await until("the answers to begin", () =>
        readers.every((each) => each.destroyed || each.bytesRead > 100 + 10 * STREAMS),
      );
    }
    for (let wave = 0; wave < 2; wave++) {
      const resetters = Array.from({ length: 8 }, () => rapidResets(port, 2000));
      await expectServed();
      await until("the edge to close them", () => resetters.every(({ destroyed }) => destroyed));
    }

    await expectServed();

    expect(childrenOf(edge)).toEqual([child]);
    expect(edge.output()).toContain("raise BATON_EDGE_HTTP2_MB");
    expect(edge.output()).not.toContain("met a fault");
  },
);
