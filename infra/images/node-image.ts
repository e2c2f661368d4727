import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type Docker from "dockerode";
import { followProgress, importImage } from "./local-image.ts";
import { findProgram } from "./programs.ts";

const tools = ["sh", "bash", "cat", "env", "ls", "sleep", "true", "false"];

/** An image that runs one Node script. Only Linux has programs to put in it; elsewhere it builds on `node`. */
export async function buildNodeImage(
  docker: Docker,
  name: string,
  script: string,
  extra: string[] = [],
): Promise<void> {
  const instructions = ['CMD ["node", "/server.mjs"]', ...extra];
  if (process.platform === "linux") {
    const programs = Object.fromEntries(tools.map((tool) => [`/bin/${tool}`, findProgram(tool) ?? `/bin/${tool}`]));
    const recipe = { programs: { ...programs, "/bin/node": process.execPath }, files: { "/server.mjs": script } };
    return importImage(docker, name, { ...recipe, instructions });
  }
  const context = mkdtempSync(join(tmpdir(), "baton-image-"));
  try {
    copyFileSync(script, join(context, "server.mjs"));
    const lines = ["FROM node:lts-slim", "COPY server.mjs /", "ENTRYPOINT []", ...instructions];
    writeFileSync(join(context, "Dockerfile"), lines.join("\n"));
    await followProgress(await docker.buildImage({ context, src: ["Dockerfile", "server.mjs"] }, { t: name }));
  } finally {
    rmSync(context, { recursive: true, force: true });
  }
}
