// The client's own Docker, through its command, so that its contexts, logins and builders apply.
import { execFile, spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { type ImageSummary, platformOf } from "@baton/core";
import { summaryOf } from "@baton/engine/identity";
import { systemReason } from "@baton/store/system-errors";
import { CliError } from "../cli-error.ts";
import { oneLine } from "../terminal/text.ts";

/** Returns what it printed, or nothing if it failed or is not installed. */
export function tryDocker(args: string[], signal?: AbortSignal): Promise<string | undefined> {
  return new Promise((resolve) => {
    execFile("docker", args, { signal, maxBuffer: 2 ** 24 }, (error, stdout) =>
      resolve(error ? undefined : stdout.trim()),
    );
  });
}

/** What it writes to its standard output. This throws if it fails, also after the last byte. */
export async function* dockerOutput(args: string[]): AsyncGenerator<Buffer> {
  const child = spawn("docker", args, { stdio: ["ignore", "pipe", "pipe"] });
  const ended = new Promise<number | NodeJS.ErrnoException | null>((resolve) =>
    child.on("close", resolve).on("error", resolve),
  );
  const said = text(child.stderr).catch(() => "");
  try {
    yield* child.stdout as AsyncIterable<Buffer>;
    const end = await ended;
    if (end instanceof Error)
      throw new CliError(
        `The docker command cannot be run here (${systemReason(end.code)}).`,
        1,
        "Install Docker, or deploy images from a registry.",
      );
    if (end !== 0) throw new CliError(`docker ${args[0]} failed: ${oneLine(await said).slice(0, 600)}`, 1);
  } finally {
    child.kill();
  }
}

/** The platform for which this machine's engine builds unless it is told another. */
export async function enginePlatform(): Promise<string> {
  const [os = "", arch = ""] = (await text(dockerOutput(["version", "--format", "{{.Server.Os}} {{.Server.Arch}}"])))
    .trim()
    .split(" ");
  return platformOf({ os, arch });
}

/** The containerd store describes an image of another platform only when asked for that one, from Docker 28.1 on. */
export async function inspectLocal(name: string, platform?: string): Promise<ImageSummary | undefined> {
  const inspect = async (...flags: string[]): Promise<ImageSummary | undefined> => {
    const json = await tryDocker(["image", "inspect", ...flags, "--", name]);
    return json === undefined ? undefined : summaryOf((JSON.parse(json) as Parameters<typeof summaryOf>)[0]);
  };
  const plain = await inspect();
  if (!plain || !platform || plain.platform === platform) return plain;
  const chosen = await inspect(`--platform=${platform}`);
  return chosen?.platform ? { ...chosen, id: plain.id } : plain;
}
