import { readFileSync } from "node:fs";
import { app } from "../../cluster/testing/cluster.ts";

const script = readFileSync(new URL("relay.mjs", import.meta.url), "utf8").replaceAll("$", () => "$$");

/** A Compose service that runs relay.mjs. */
export const relay = (VERSION, keys) =>
  app({ VERSION }, { command: ["node", "--input-type=module", "-e", script], ...keys });

export async function lookUp(port: number, name: string) {
  return new Set((await (await fetch(`http://127.0.0.1:${port}/lookup/${name}`)).json()) as string[]);
}
