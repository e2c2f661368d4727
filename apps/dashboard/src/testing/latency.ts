import { request, until } from "@baton/infra/bed";
import { expect } from "vitest";

/** Makes a service's first three requests, each taking `ms`, and compares its figures with what the client measured. */
export async function expectLatencyOf(ms: number, port: number, totals: () => Promise<any>): Promise<void> {
  const answers = await Promise.all([1, 2, 3].map(() => request(port, { path: `/slow?ms=${ms}` })));
  const slowest = Math.max(...answers.map(({ sentAt, answeredAt }) => answeredAt - sentAt));
  const { requests, latencyMs } = await until("the counts", () =>
    totals().then((total) => total.latencyMs?.p99 > ms * 0.9 && total.requests >= 3 && total),
  );
  expect(requests).toBe(3);
  expect(latencyMs.p50).toBeGreaterThan(ms * 0.9);
  expect(latencyMs.p95).toBeLessThan(slowest * 1.1);
}
