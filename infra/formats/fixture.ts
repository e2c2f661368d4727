// What the recording of a host and the test that opens it agree on.
import { execFile } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { appImage, type Baton, listed, localEngine, memoize, repository } from "@baton/infra/bed";

export const fixturePath = (format: number): string =>
  join(repository, `infra/formats/fixtures/format-${format}.tar.gz`);

export const ports = { web: 18080, sleeper: 18081 };
export const secrets = { fromFile: "sesame", external: "swordfish" };

/** An image's id must be the same on every machine, so the fixture's is empty and its programs are mounted from here. */
export const appFolder = "/run/app";

export const provideApp = memoize(async (): Promise<void> => {
  const { docker } = await localEngine();
  const container = await docker.createContainer({ Image: await appImage() });
  const files = await container.export();
  mkdirSync(appFolder);
  const tar = promisify(execFile)("tar", ["-x", "-C", appFolder]);
  await Promise.all([pipeline(files, tar.child.stdin!), tar]);
  await container.remove();
});

/** What a user can read back of the stored state. */
export async function listings(baton: Baton): Promise<Record<string, unknown[]>> {
  const commands = ["releases shop", "events shop", "secret ls", "token ls"];
  const list = async (command: string): Promise<[string, unknown[]]> => [
    command,
    await listed(baton, ...command.split(" ")),
  ];
  return Object.fromEntries(await Promise.all(commands.map(list)));
}
