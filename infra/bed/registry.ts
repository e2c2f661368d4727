import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { followProgress } from "../images/local-image.ts";
import type { TestEngine } from "./engines.ts";
import { lanAddress, startLan } from "./network.ts";
import { Daemon } from "./processes.ts";
import { runId, scratchFolder, sealed } from "./scope.ts";
import { freePort, until } from "./wait.ts";

export interface Registry {
  /** HOST:PORT, which every engine of the bed reaches and trusts. */
  address: string;
  daemon: Daemon;
  /** Pushes an engine's image as `name` (`app:1`) and returns its full reference, which no engine then has. */
  push(engine: TestEngine, image: string, name: string, login?: Login): Promise<string>;
  /** Loses the image's configuration, so that its tag still resolves but a pull fails midway. */
  tear(reference: string): void;
}

interface Login {
  username: string;
  password: string;
}

/** `settings` are added to the registry's configuration, for example `auth`. */
export async function startRegistry(settings: object = {}): Promise<Registry> {
  if (sealed) await startLan();
  const address = `${sealed ? lanAddress : "127.0.0.1"}:${await freePort()}`;
  const folder = scratchFolder("registry");
  const configuration = { version: "0.1", http: { addr: address }, storage: { filesystem: { rootdirectory: folder } } };
  writeFileSync(join(folder, "config.yml"), JSON.stringify({ ...configuration, ...settings }));
  const daemon = new Daemon("registry", ["docker-registry", "serve", join(folder, "config.yml")]);
  await daemon.unlessEnded(until("the registry", () => fetch(`http://${address}/`)));

  const stored = (...path: string[]): string => join(folder, "docker/registry/v2", ...path);
  const blob = (digest: string): string => stored("blobs/sha256", digest.slice(7, 9), digest.slice(7), "data");
  return {
    address,
    daemon,
    async push({ docker }, image, name, login) {
      const reference = `${address}/${runId}/${name}`;
      await docker.getImage(image).tag({ repo: reference });
      await followProgress(await docker.getImage(reference).push({ authconfig: { ...login, serveraddress: address } }));
      await docker.getImage(reference).remove();
      return reference;
    },
    tear(reference) {
      const [repository = "", tag = "latest"] = reference.slice(address.length + 1).split(":");
      const manifest = readFileSync(stored("repositories", repository, "_manifests/tags", tag, "current/link"), "utf8");
      const { config } = JSON.parse(readFileSync(blob(manifest), "utf8")) as { config: { digest: string } };
      rmSync(blob(config.digest));
    },
  };
}
