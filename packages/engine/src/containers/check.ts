import { setTimeout as sleep } from "node:timers/promises";
import { duration } from "@baton/core";
import { StatusError } from "../errors.ts";
import { framesOf, readStart } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { containerOf } from "./inspect.ts";

/** As much as the engine keeps of its own probes. */
const outputLimit = 4096;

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
    const raw = await client.call(
      action,
      async (docker) => readStart(await docker.getExec(execId).start({ Detach: false, Tty: false }), outputLimit),
      { signal, timeoutMs: timeoutMs + 1000 },
    );
    const output = Buffer.concat(framesOf(raw)).subarray(0, outputLimit).toString().trim();
    // The output can end before the process does.
    for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, 200)) {
      signal.throwIfAborted();
      const { Running, ExitCode } = await client.call(action, (docker) => docker.getExec(execId).inspect());
      if (!Running && ExitCode !== null) return { passed: ExitCode === 0, output };
      await sleep(pauseMs);
    }
  } catch (error) {
    if (error instanceof StatusError && error.kind === "refused") return { passed: false, output: error.reason };
    if (signal?.aborted) return { passed: false, output: `the health check took longer than ${duration(timeoutMs)}` };
    throw error;
  }
}
