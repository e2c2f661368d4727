import { secrets } from "@baton/store";
import { expect, test } from "vitest";
import { expectProblem, startCluster } from "../testing/cluster.ts";

test("a secret's bytes are stored exactly, and overwritten only when asked", async () => {
  const { client, request, store } = await startCluster();
  const stored = async () => store.vault.unseal((await store.documents.get(secrets, "key"))!.sealed).toString("base64");
  await client.putSecret("key", { data: "AP8K" });
  await client.putSecret("key", { data: "AP8K" });
  await expectProblem(request("PUT", "/v1/secrets/key", { data: "AAAA" }), 409, "conflict");
  expect(await stored()).toBe("AP8K");
  await client.putSecret("key", { data: "AAAA", replace: true });
  expect(await stored()).toBe("AAAA");
  expect(await client.secrets()).toEqual([{ name: "key", createdAt: expect.any(String), usedBy: [], behind: [] }]);

  await client.removeSecret("key");
  await expectProblem(request("DELETE", "/v1/secrets/key"), 404, "not-found");
});

test("a secret has from one byte to 1 MiB, in base64", async () => {
  const { client, request } = await startCluster();
  await client.putSecret("key", { data: Buffer.alloc(2 ** 20).toString("base64") });
  for (const data of ["", "not base64", Buffer.alloc(2 ** 20 + 1).toString("base64"), "A".repeat(30 * 2 ** 20)]) {
    await expectProblem(request("PUT", "/v1/secrets/other", { data }), 422, "invalid");
  }
  expect(await client.secrets()).toHaveLength(1);
});
