import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { ServiceSpec } from "@baton/core";
import * as stored from "@baton/store";
import { expect, test } from "vitest";
import { revisionOf } from "../../../../packages/core/src/releases/targets.ts";
import { backupFixture, fixturePath } from "../../../../packages/store/src/backup/fixtures/index.ts";
import { Client } from "../client.ts";
import { startCluster } from "../testing/cluster.ts";

const formats = Array.from({ length: stored.BACKUP_FORMAT }, (_, i) => i + 1);
const fixture = (format = 1) => readFileSync(fixturePath(format));

async function clusterWithKey(key: string | undefined) {
  const cluster = await startCluster();
  if (key) writeFileSync(join(cluster.dataDir, "secret-key"), key);
  return cluster;
}

test.each(formats)("a backup in format %i is restored whole", async (format) => {
  const { client, store, url } = await clusterWithKey(backupFixture.key);
  expect(await client.restore(fixture(format))).toMatchObject({
    stacks: ["shop"],
    warnings: [expect.stringMatching(/tokens.*ci/)],
  });
  expect(await client.stacks()).toMatchObject([{ release: 2, state: "restoring", services: ["shop_db", "shop_web"] }]);
  expect(await client.releases("shop")).toMatchObject([{ number: 2, state: "succeeded" }, { number: 1 }]);
  expect(await client.nodes()).toMatchObject([{ name: "n1", pinned: ["shop_db"] }]);
  expect(await new Client({ url, token: backupFixture.token }).whoami()).toMatchObject({ stacks: ["shop"] });

  const { target } = (await store.documents.get(stored.services, "shop_db"))!;
  expect((await store.vault.read("shop", target.spec.template.files[0]!.content)).toString()).toBe(
    backupFixture.secret,
  );
  // With another revision, this version would replace the containers that it should adopt.
  expect(revisionOf(ServiceSpec.parse(target.spec))).toBe(target.revision);
});

test("a backup of a restored store has the same documents, and no secret in the clear", async () => {
  const { client } = await clusterWithKey(backupFixture.key);
  await client.restore(fixture());
  const [{ collections: before }, { collections: after }] = [
    await stored.openBackup(fixture()),
    await stored.openBackup(await client.backup()),
  ];
  expect(Object.keys(after)).toEqual(Object.keys(before));
  expect(after["releases:shop"]).toEqual(before["releases:shop"]);
  expect(JSON.stringify(after)).not.toMatch(/sesame|c2VzYW1l|baton_fixture/);
});

test.each([undefined, "another-key-altogether"])(
  "with the key %s it is refused, unless the secrets may be left out",
  async (key) => {
    const { client } = await clusterWithKey(key);
    await expect(client.restore(fixture())).rejects.toThrow(/BATON_SECRET_KEY.*--without-secrets/);
    expect([await client.stacks(), await client.nodes(), await client.tokens()].flat()).toEqual([]);

    const { warnings } = await client.restore(fixture(), { withoutSecrets: true });
    expect(warnings.join("\n")).toMatch(/secrets again: key.*logins: shop.*credentials: n1/s);
    expect(await client.stacks()).toMatchObject([{ state: "on-hold", reason: "its secrets were left out" }]);
    expect(await client.secrets()).toEqual([]);
  },
);

test("a rebuilt host of the same name does not take over the old one's pins", async () => {
  const { client, script } = await clusterWithKey(backupFixture.key);
  await script.node("n1");
  await client.restore(fixture());
  expect(await client.nodes()).toMatchObject([
    { id: "id-n1", name: "n1" },
    { id: "n1", name: "n1-n1", pinned: ["shop_db"] },
  ]);
});

test.each([
  ["nodes", null],
  ["stacks", { name: "shop" }],
  ["services", { name: "shop_web", stack: "shop", slots: {}, target: {} }],
  ["blobs:shop", 1],
])("a backup whose %s were edited into %j is refused", async (name, document) => {
  const { client } = await clusterWithKey(backupFixture.key);
  const backup = JSON.parse(gunzipSync(fixture()).toString());
  backup.collections[name] = [["edited", document]];
  await expect(client.restore(gzipSync(JSON.stringify(backup)))).rejects.toThrow(`"${name}/edited" in that backup`);
  expect(await client.stacks()).toEqual([]);
});

test("a store in use, a damaged file and a newer format are refused", async () => {
  const { client, script } = await clusterWithKey(backupFixture.key);
  for (const bytes of [fixture().subarray(0, -1), Buffer.from("services: {}"), gzipSync("{}"), Buffer.alloc(0)]) {
    await expect(client.restore(bytes)).rejects.toThrow("not a whole backup");
  }
  await expect(client.restore(gzipSync('{"kind":"baton-backup","format":99}'))).rejects.toThrow("newer Baton");
  await script.release({ stack: "blog" });
  await expect(client.restore(fixture())).rejects.toThrow("it has the stacks blog");
});
