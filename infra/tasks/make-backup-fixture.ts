// Writes the fixture of today's backup format: `node infra/run.mjs make-backup-fixture`. Those of released formats stay as they are.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ownedNamesAfter } from "@baton/core";
import * as stored from "@baton/store";
import { pino } from "pino";
import { node, port, spec, volume } from "../../packages/core/src/testing/fixtures.ts";
import { World } from "../../packages/core/src/testing/world.ts";
import { backupFixture, fixturePath } from "../../packages/store/src/backup/fixtures/index.ts";

/** The real planners make the state: two releases of a stack with a port, a volume and a secret. */
async function fill({ documents, vault }: stored.Store): Promise<void> {
  const blob = vault.digest(backupFixture.secret);
  const db = spec("v1", { template: { ...volume, files: [{ target: "/run/secrets/key", content: { blob } }] } });
  const world = new World(node("n1", { endpoint: "unix:///nonexistent/docker.sock", credentials: vault.seal("{}") }));
  for (const version of ["v1", "v2"]) world.run({ web: spec(version, { replicas: 2, ...port }), db });
  const hash = createHash("sha256").update(backupFixture.token).digest("hex");

  await documents.transact((transaction) => {
    const credentials = { "registry.example.com": vault.seal('{"username":"ci","password":"example"}') };
    transaction.put(stored.stacks, "shop", { ...world.stack!, credentials });
    for (const one of world.nodes) transaction.put(stored.nodes, one.id, one);
    for (const release of world.releases) transaction.put(stored.releasesOf("shop"), `${release.number}`, release);
    for (const [name, service] of world.services) transaction.put(stored.services, name, service);
    for (const [name, claims] of world.claims) transaction.put(stored.claims, name, claims);
    transaction.put(stored.pins, "shop", world.pins);
    transaction.put(stored.ownedNames, "shop", ownedNamesAfter([], world.release));
    transaction.put(stored.blobsOf("shop"), blob, vault.seal(backupFixture.secret));
    transaction.put(stored.secrets, "key", { name: "key", sealed: vault.seal(backupFixture.secret), createdAt: 0 });
    transaction.put(stored.tokens, "ci", {
      name: "ci",
      role: "deploy",
      stacks: ["shop"],
      grants: [],
      hash,
      createdAt: 0,
    });
  });
}

export async function main(): Promise<number> {
  const dataDir = mkdtempSync(join(tmpdir(), "baton-fixture-"));
  const socket = join(dataDir, "redis.sock");
  const redis = spawn("redis-server", ["--port", "0", "--unixsocket", socket, "--dir", dataDir], { stdio: "ignore" });
  await once(redis, "spawn");
  const settings = { redisUrl: `unix://${socket}`, dataDir, secretKey: backupFixture.key };
  const store = new stored.Store(settings, pino({ level: "silent" }));
  try {
    await new Promise<void>((ready) => store.connection.onReady(ready));
    await fill(store);
    writeFileSync(fixturePath(stored.BACKUP_FORMAT), await stored.makeBackup(store));
    console.log(`Wrote ${fixturePath(stored.BACKUP_FORMAT)}`);
    return 0;
  } finally {
    store.close();
    redis.kill("SIGKILL");
    rmSync(dataDir, { recursive: true, force: true });
  }
}
