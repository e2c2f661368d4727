import { describe, expect, test } from "vitest";
import { connect, expectSoon, get, head, post } from "../testing/clients.ts";
import { routed, service, startProxy } from "../testing/edge.ts";
import { httpTask, slowTask, stoppedTask, tcpTask } from "../testing/tasks.ts";

describe("load", () => {
  function edgeWithClock() {
    let now = 0;
    const edge = startProxy({ store: { now: () => now } });
    /** The load over the next window. */
    const measure = () => {
      edge.proxy.report();
      now += 1000;
      return edge.proxy.report().load.shop_web;
    };
    return { edge, measure };
  }

  test("requests count from before the measuring began, but a kept connection does not", async () => {
    const task = await slowTask();
    const { edge, measure } = edgeWithClock();
    await edge.publish([task]);
    const client = await connect(edge.port, head("GET /"));
    await expectSoon(() => task.waiting).toHaveLength(1);
    await edge.publish([task], { loadWindowMs: 1000 });
    expect(measure()).toEqual({ mean: 1, burst: 1, since: 0 });
    task.finish();
    await client.received(task.name);
    expect(measure()).toMatchObject({ mean: 0, idleSince: 1000 });
  });

  test("a connection counts once, while it is held and while it is open", async () => {
    const { edge, measure } = edgeWithClock();
    await edge.publish([], { protocol: "any", expected: true, loadWindowMs: 1000 });
    const client = await connect(edge.port, "PING\r\n");
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 1 });
    expect(measure().mean).toBe(1);
    await edge.publish([await tcpTask((socket) => socket.pipe(socket))], { protocol: "any", loadWindowMs: 1000 });
    await client.received("PING");
    expect(measure().mean).toBe(1);
    client.socket.end();
    await expectSoon(() => measure().mean).toBe(0);
  });
});

describe("a canary", () => {
  const asCanary = (task) => Object.assign(task, { canary: true });
  const split = (percent, trial = `step ${percent}`) => ({ split: { trial, percent, header: "Baton-Canary" } });

  test("gets its share whatever the counts, and each version's tries are tallied", async () => {
    const canary = asCanary(await httpTask((_request, response) => response.writeHead(500).end()));
    const tasks = [await httpTask(), canary, await httpTask(), await httpTask()];
    const edge = startProxy();
    await edge.publish(tasks, split(10));
    for (let i = 0; i < 30; i++) await get(edge.port);
    expect(tasks.map(({ requests }) => requests.length)).toEqual([9, 3, 9, 9]);
    await edge.publish(tasks, split(10));
    expect(edge.proxy.report().trials.shop_web).toMatchObject({
      trial: "step 10",
      canary: { requests: 3, errors: 3 },
      stable: { requests: 27, errors: 0 },
    });
    await edge.publish(tasks, split(50));
    expect(edge.proxy.report().trials.shop_web.canary.requests).toBe(0);
  });

  test("at 0% is reached only by asking, even when there is no other task", async () => {
    const canary = asCanary(await httpTask());
    const edge = startProxy();
    await edge.publish([canary], { ...split(0), holdTimeoutMs: 0 });
    expect([(await get(edge.port)).status, (await get(edge.port, "/", { "baton-canary": "always" })).text]).toEqual([
      502,
      canary.name,
    ]);
  });

  test("that cannot be reached has an error, and its request goes to the old version", async () => {
    const stable = await httpTask();
    const edge = startProxy();
    await edge.publish([asCanary(await stoppedTask()), stable], split(100));
    expect((await post(edge.port)).text).toBe(stable.name);
    expect(edge.proxy.report().trials.shop_web.canary).toMatchObject({ requests: 1, errors: 1 });
  });

  test("takes a sticky client only when the old version's share is gone", async () => {
    const tasks = [await httpTask(), asCanary(await httpTask())];
    const edge = startProxy();
    const step = (percent) =>
      edge.apply(service({ routes: [routed(tasks, { stickyCookie: "pin" })], ...split(percent) }));
    await step(99);
    const [cookie] = (await get(edge.ports.http, "/", { "Baton-Canary": "never" })).headers["set-cookie"];
    for (let i = 0; i < 3; i++) expect((await get(edge.ports.http, "/", { cookie })).text).toBe(tasks[0].name);
    await step(100);
    expect((await get(edge.ports.http, "/", { cookie })).text).toBe(tasks[1].name);
  });
});
