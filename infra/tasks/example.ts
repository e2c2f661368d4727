import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { localEndpoint } from "@baton/engine";
import Docker from "dockerode";
import { buildNodeImage } from "../images/node-image.ts";

export const exampleFile = resolve("examples/hello/compose.yaml");

const image = "baton-hello:1";
const sourceLabel = "hello.source";

/** Only when its source has changed: a new image would replace the containers that run. */
export async function buildExampleImage(): Promise<void> {
  const script = resolve("examples/hello/server.mjs");
  const digest = createHash("sha256").update(readFileSync(script)).digest("hex");
  const endpoint = localEndpoint(process.env);
  const docker = new Docker(endpoint.startsWith("unix://") ? { socketPath: endpoint.slice("unix://".length) } : {});
  const current = await docker.listImages({ filters: { reference: [image], label: [`${sourceLabel}=${digest}`] } });
  if (current.length > 0) return;
  console.log(`Building the image ${image}`);
  await buildNodeImage(docker, image, script, ["EXPOSE 80", `LABEL ${sourceLabel}=${digest}`]);
}
