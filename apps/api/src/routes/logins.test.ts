import { stacks } from "@baton/store";
import { expect, test } from "vitest";
import { expectProblem, startCluster } from "../testing/cluster.ts";

test("a login is renewed, and all else of the stack stays", async () => {
  const { client, request, store } = await startCluster();
  const credentials = { "ghcr.io": { username: "ann", password: "new" } };
  await expectProblem(request("PATCH", "/v1/stacks/shop/credentials", { credentials }), 404, "not-found");

  const stack = { name: "shop", generation: "g", release: 3, credentials: { "ghcr.io": "old", "docker.io": "other" } };
  await store.documents.transact((transaction) => transaction.put(stacks, "shop", stack));
  await client.renewLogins("shop", { credentials });
  const renewed = (await store.documents.get(stacks, "shop"))!;
  expect(renewed).toMatchObject({ release: 3, credentials: { "docker.io": "other" } });
  expect(JSON.parse(store.vault.unseal(renewed.credentials["ghcr.io"]!).toString())).toEqual(credentials["ghcr.io"]);
});
