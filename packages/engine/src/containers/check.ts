import { duration } from "@baton/core";
import type Docker from "dockerode";
import { StatusError } from "../errors.ts";
import { outputsOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { awaitExitCode } from "./exec.ts";
import { containerOf } from "./inspect.ts";

/** As much as the engine keeps of its own probes. */
const outputLimit = 4096;

async function runExec(docker: Docker, id: string): Promise<Buffer> {
  let kept = Buffer.alloc(0);
  for await (const outputs of outputsOf(await docker.getExec(id).start({ Detach: false, Tty: false })))
    kept = Buffer.concat([kept, ...outputs.map(({ bytes }) => bytes)]).subarray(0, outputLimit);
  return kept;
}

export async function runCheck(
  client: Client,
  id: string,
  [kind, ...command]: string[],
  timeoutMs: number,
): Promise<{ passed: boolean; output: string }> {
  if (kind === "NONE") return { passed: true, output: "" };
  const Cmd = kind === "CMD-SHELL" ? ["/bin/sh", "-c", ...command] : command;
  const action = "run a health check";
  let signal: AbortSignal | undefined;
  try {
    const body = { Cmd, AttachStdout: true, AttachStderr: true };
    const { id: execId } = await client.call(action, (docker) => containerOf(docker, id).exec(body));
    signal = AbortSignal.timeout(Math.ceil(timeoutMs));
    const raw = await client.call(action, (docker) => runExec(docker, execId), { signal, timeoutMs: timeoutMs + 1000 });
    return { passed: (await awaitExitCode(client, action, execId, signal)) === 0, output: raw.toString().trim() };
  } catch (error) {
    if (error instanceof StatusError && error.kind === "refused") return { passed: false, output: error.reason };
    if (signal?.aborted) return { passed: false, output: `the health check took longer than ${duration(timeoutMs)}` };
    throw error;
  }
}
