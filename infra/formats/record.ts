// Runs today's Baton on a host, and freezes all that it stored there as the fixture of today's format.
import { cpSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as bed from "@baton/infra/bed";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { FORMAT } from "../../packages/store/src/keys.ts";
import { importImage } from "../images/local-image.ts";
import { saveEngine } from "./engine-snapshot.ts";
import { appFolder, fixturePath, listings, ports, provideApp, secrets } from "./fixture.ts";

bed.useEngineKind("classic");

const image = "shop-app:1";

function composeFile(VERSION: string): string {
  const programs = ["bin", "lib", "lib64", "usr", "server.mjs"].map((name) => `${appFolder}/${name}:/${name}:ro`);
  const app = { image, pull_policy: "never", volumes: programs };
  const quick = { update_config: { monitor: "1s" }, rollback_config: { monitor: "1s" } };
  const services = {
    web: {
      ...bed.appService({ VERSION }, { port: ports.web }),
      ...app,
      secrets: ["from_file", "external"],
      networks: ["front", "back"],
      depends_on: { migrate: { condition: "service_completed_successfully" } },
      deploy: { ...quick, replicas: 2 },
      "x-baton": { routes: [{ host: "shop.example.com", port: 80, tls: "self-signed" }] },
    },
    db: {
      ...app,
      volumes: [...programs, "data:/data", "/cache"],
      networks: ["back"],
      deploy: quick,
      "x-baton": { ready: { http: "/health", port: 80 } },
    },
    migrate: { ...app, command: ["true"], restart: "no", networks: ["back"] },
    sleeper: {
      ...app,
      ports: [`${ports.sleeper}:80`],
      networks: ["front"],
      deploy: quick,
      "x-baton": { ready: { http: "/health", port: 80 }, autoscale: { min: 0, idle: "2s" } },
    },
  };
  return stringify({
    services,
    networks: { front: {}, back: { internal: true } },
    volumes: { data: {} },
    secrets: { from_file: { file: "secret.txt" }, external: { external: true } },
  });
}

test(`record format ${FORMAT}`, async () => {
  expect(existsSync(fixturePath(FORMAT)), "The fixture of a released format must not change").toBe(false);
  const [engine, baton] = await Promise.all([bed.localEngine(), bed.installBaton({ BATON_TOKEN: undefined })]);
  const folder = bed.scratchFolder("fixture");
  const write = (name: string, content: string): string => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const cli = (...args: string[]): Promise<string> => bed.succeeds(baton.cli(...args));
  await provideApp();
  await importImage(engine.docker, image, { programs: {}, instructions: ['CMD ["node", "/server.mjs"]'] });
  const daemon = baton.serve();
  await daemon.unlessEnded(baton.ready());

  write("secret.txt", secrets.fromFile);
  await cli("secret", "create", "external", write("external.txt", secrets.external));
  write("deploy-token.txt", await cli("token", "create", "ci", "--stack", "shop"));
  for (const version of ["v1", "v2"]) await cli("deploy", "-c", write("compose.yaml", composeFile(version)), "shop");
  await cli("exec", "shop_db", "sh", "-c", "echo named >/data/kept; echo anonymous >/cache/kept");
  await bed.until("the sleeper's next container", async () => {
    const waiting = await engine.docker.listContainers({ all: true, filters: { status: ["created"] } });
    return waiting.length > 0 && (await cli("ls")).includes("asleep");
  });
  write("listings.json", JSON.stringify(await listings(baton), undefined, 2));
  await daemon.stop();

  const dataDir = baton.env.BATON_DATA_DIR!;
  rmSync(join(dataDir, "run"), { recursive: true, force: true });
  cpSync(dataDir, join(folder, "data"), { recursive: true });
  await saveEngine(engine, image, folder);
  await bed.run("tar", "-czf", fixturePath(FORMAT), "-C", folder, ".");
});
