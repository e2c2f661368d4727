import { spawnSync } from "node:child_process";
import { countRequest, noTraffic } from "@baton/core";
import { releaseTallies } from "@baton/store";
import { expect, test } from "vitest";
import { TrafficFeed } from "../../../../packages/store/src/traffic.ts";
import { eventually, startCluster } from "../testing/cluster.ts";
import { hidden } from "../testing/script.ts";

const promtool = (input: string) => spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" });

test("the metrics cover the edge, queues, steps and rollouts, and pass promtool", async () => {
  const { request, script, store } = await startCluster();
  await script.deployed();
  await script.put(releaseTallies, "shop", { ended: { succeeded: 3 }, lastMs: 1500 });
  store.stepFigures.note("drain", 30, { failed: true });
  store.queues.enqueue([{ item: { kind: "stack", stack: "shop" } }]);
  const counts = noTraffic();
  countRequest(counts, 200, 4);
  countRequest(counts, 502, 40);
  await new TrafficFeed(store.connection, () => new Map([["shop_web", counts]])).close();

  const text = await eventually(async () => {
    const scraped = await (await request("GET", "/metrics")).text();
    expect(scraped).toContain('baton_step_errors_total{step="drain"} 1');
    return scraped;
  });
  const web = 'stack="shop",service="shop_web"';
  expect(text.split("\n")).toEqual(
    expect.arrayContaining([
      `baton_edge_requests_total{${web},code="5xx"} 1`,
      `baton_edge_request_duration_seconds_bucket{${web},le="0.005"} 1`,
      `baton_edge_request_duration_seconds_bucket{${web},le="+Inf"} 2`,
      'baton_queue_jobs{queue="control",state="waiting"} 1',
      'baton_step_duration_seconds_bucket{step="drain",le="0.025"} 0',
      'baton_step_duration_seconds_bucket{step="drain",le="0.1"} 1',
      'baton_releases_total{stack="shop",state="succeeded"} 3',
      `baton_service_replicas{${web},kind="ready"} 1`,
    ]),
  );
  expect(text).not.toContain(hidden);
  expect(promtool(text)).toMatchObject({ status: 0, stderr: "" });
  expect(promtool(text.replaceAll("errors_total", "errors")).status).not.toBe(0);
});

test("more tasks and releases add no series", async () => {
  const { request, script } = await startCluster();
  const series = async () => (await (await request("GET", "/metrics")).text()).replaceAll(/ \S+$/gm, "");
  await script.deployed();
  const before = await series();
  await script.release({ number: 2 });
  await script.service({ wanted: 2 }, {}, 2);
  await script.task({ id: "t2", slot: "2", release: 2 });
  expect(await series()).toBe(before);
});
