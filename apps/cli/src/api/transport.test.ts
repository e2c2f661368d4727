import { Client } from "@baton/api/client";
import { expect, test } from "vitest";
import { startCluster, token } from "../../../api/src/testing/cluster.ts";
import { nodeFetch } from "./transport.ts";

test("a refusal that comes while a large body is still being sent is read, not taken for an outage", async () => {
  const { url } = await startCluster();
  const send = (given: string) =>
    new Client({ url, token: given, fetch: nodeFetch }).putSecret("key", { data: "A".repeat(40 * 2 ** 20) });
  await expect(send(token)).rejects.toMatchObject({ problem: { code: "too-large" } });
  await expect(send("wrong")).rejects.toMatchObject({ problem: { code: "unauthorized" } });
});
