import { expect, test } from "vitest";
import { describeCalls } from "./calls.ts";

const busy = { requests: 600, perSecond: 2, errors: 1, latencyMs: { p50: 3.891, p95: 750, p99: 950 } };
const idle = { requests: 0, perSecond: 0, errors: 0 };
const lines = (calls) => describeCalls("shop_api", { seconds: 300, links: [], ...calls });

test("it names the callers and the callees, with their figures", () => {
  const links = [
    { caller: "shop_api", callee: "shop_cache", ...idle },
    { caller: "shop_web", callee: "shop_api", ...busy },
    { callee: "shop_api", ...busy },
  ];
  expect(lines({ vip: true, measured: true, outside: busy, links })).toEqual([
    expect.stringContaining("has a virtual IP:"),
    "Calls in the last 5 min:",
    "  from outside: 600 (2/s), 1 error, p50 3.89 ms, p95 750 ms",
    "  from shop_web: 600 (2/s), 1 error, p50 3.89 ms, p95 750 ms",
    "  from other stacks: 600 (2/s), 1 error, p50 3.89 ms, p95 750 ms",
    "  to shop_cache: connected, with no new call",
  ]);
});

test("it says when calls are not measured", () => {
  expect(lines({ vip: false, measured: false, outside: idle })).toEqual([expect.stringContaining("called directly")]);
  expect(lines({ vip: true, measured: false })).toEqual([expect.stringContaining("no edge serves")]);
});
