import { setTimeout as sleep } from "node:timers/promises";
import type { Hook } from "@baton/core";
import type { HookResult } from "../engine.ts";
import { ignoring } from "../errors.ts";
import { outputsOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { containerOf } from "./inspect.ts";

const action = "run a hook";
const outputLimit = 4096;
/** How long one call waits for a hook, so that a long one does not fill the node's queue. */
const waitMs = 500;
/** After its hook has ended, output is kept this long for the call that reports the end. */
const outputKeptMs = 60_000;

/** By exec id: the end of what the hooks that this process started have printed. */
const outputs = new Map<string, { tail: Buffer; ended: Promise<void> }>();

export async function createHook(client: Client, container: string, hook: Hook): Promise<string> {
  const body = {
    Cmd: hook.command,
    Env: Object.entries(hook.environment ?? {}).map(([name, value]) => `${name}=${value}`),
    User: hook.user,
    Privileged: hook.privileged,
    WorkingDir: hook.workingDir,
    AttachStdout: true,
    AttachStderr: true,
  };
  return (await client.call(action, (docker) => containerOf(docker, container).exec(body))).id;
}

async function start(client: Client, id: string): Promise<void> {
  // The engine refuses to start an exec twice, so of two workers only one runs it.
  const stream = await client
    .call(action, (docker) => docker.getExec(id).start({ Detach: false }))
    .catch(ignoring(409));
  if (!stream) return;
  const output = { tail: Buffer.of(), ended: Promise.resolve() };
  const collect = async (): Promise<void> => {
    for await (const parts of outputsOf(stream))
      output.tail = Buffer.concat([output.tail, ...parts.map(({ bytes }) => bytes)]).subarray(-outputLimit);
  };
  output.ended = collect()
    .catch(() => {})
    .finally(() => setTimeout(() => outputs.delete(id), outputKeptMs).unref());
  outputs.set(id, output);
}

export async function runHook(client: Client, id: string): Promise<HookResult | undefined> {
  const inspect = (): Promise<{ Running: boolean; ExitCode: number | null } | undefined> =>
    client.call(action, (docker) => docker.getExec(id).inspect()).catch(ignoring(404));
  let state = await inspect();
  if (state && !state.Running && state.ExitCode === null && !outputs.has(id)) await start(client, id);
  if (outputs.has(id)) {
    await Promise.race([outputs.get(id)!.ended, sleep(waitMs, undefined, { ref: false })]);
    state = await inspect();
  }
  if (state && (state.Running || state.ExitCode === null)) return undefined;
  return { exitCode: state?.ExitCode ?? undefined, output: outputs.get(id)?.tail.toString().trim() ?? "" };
}
