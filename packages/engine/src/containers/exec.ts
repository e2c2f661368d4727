import { addAbortSignal, type Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExecRequest, TerminalSize } from "@baton/core";
import type { Execution, Output } from "../engine-tools.ts";
import { outputsOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { connectionError } from "../transport/dialer.ts";
import { containerOf } from "./inspect.ts";

const action = "run the command";

export async function exec(client: Client, request: ExecRequest, signal: AbortSignal): Promise<Execution> {
  const { container, command, stdin, terminal, user, workingDir, environment } = request;
  const Tty = terminal !== undefined;
  const { id } = await client.call(action, (docker) =>
    containerOf(docker, container).exec({
      Cmd: command,
      Env: Object.entries(environment).map(([name, value]) => `${name}=${value}`),
      User: user,
      WorkingDir: workingDir,
      Tty,
      AttachStdin: stdin,
      AttachStdout: true,
      AttachStderr: true,
    }),
  );
  const socket: Duplex = await client.call(action, (docker) =>
    docker.getExec(id).start({ Detach: false, Tty, hijack: true, stdin: true }),
  );
  // Whoever reads the output sees a real failure. Writing input after the command has ended is no failure.
  addAbortSignal(signal, socket).on("error", () => {});

  const resize = async ({ rows, columns }: TerminalSize): Promise<void> => {
    // The command may have ended meanwhile.
    await client.call(action, (docker) => docker.getExec(id).resize({ h: rows, w: columns })).catch(() => {});
  };
  if (terminal) void resize(terminal);

  async function* output(): AsyncGenerator<Output> {
    try {
      for await (const outputs of outputsOf(socket, !Tty)) yield* outputs;
    } catch (error) {
      // A command that ends with input unread makes the engine reset the connection.
      const { Running } = await client.call(action, (docker) => docker.getExec(id).inspect());
      if (Running) throw connectionError(error, client.endpoint);
    }
  }

  return { input: socket, output: output(), resize, exitCode: () => awaitExitCode(client, action, id, signal) };
}

/** Polls, because a command's output can end before its process does. */
export async function awaitExitCode(client: Client, action: string, id: string, signal: AbortSignal): Promise<number> {
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, 200)) {
    signal.throwIfAborted();
    const { Running, ExitCode } = await client.call(action, (docker) => docker.getExec(id).inspect());
    if (!Running && ExitCode !== null) return ExitCode;
    await sleep(pauseMs);
  }
}
