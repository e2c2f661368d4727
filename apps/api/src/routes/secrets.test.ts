import { secrets, services } from "@baton/store";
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

test("a service is behind on two secrets that have swapped their values", async () => {
  const { client, script, store } = await startCluster();
  await script.service();
  const put = async (current: string, previous: string) => {
    await client.putSecret("current", { data: current, replace: true });
    await client.putSecret("previous", { data: previous, replace: true });
  };
  const behind = async () => (await client.secrets()).flatMap((secret) => secret.behind);
  await put("AAAA", "BBBB");
  const files = ["current", "previous"].map((secret) => ({ target: `/keys/${secret}`, content: { secret } }));
  await client.deploy("shop", { spec: { services: { web: { template: { image: "app:1", files } } } } }, { wait: 0 });
  const [{ request }] = (await script.pending()) as any;
  const { target } = (await store.documents.get(services, "shop_web"))!;
  await script.service({}, { target: { ...target, spec: request.spec.services.web } });
  expect(await behind()).toEqual([]);

  await put("BBBB", "AAAA");
  expect(await behind()).toEqual(["shop_web", "shop_web"]);
});

test("a secret has from one byte to 1 MiB, in base64", async () => {
  const { client, request } = await startCluster();
  await client.putSecret("key", { data: Buffer.alloc(2 ** 20).toString("base64") });
  for (const data of ["", "not base64", Buffer.alloc(2 ** 20 + 1).toString("base64"), "A".repeat(30 * 2 ** 20)]) {
    await expectProblem(request("PUT", "/v1/secrets/other", { data }), 422, "invalid");
  }
  expect(await client.secrets()).toHaveLength(1);
});
