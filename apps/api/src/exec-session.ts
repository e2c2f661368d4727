import type { Task } from "@baton/core";
import { type CallerPipe, RelayError, type Store } from "@baton/store";
import type { SocketSession } from "./http/socket-session.ts";
import { ForwardStart } from "./schemas/runs.ts";
import { type ExecResult, ExecStart } from "./schemas/streams.ts";

type Open = (firstMessage: unknown) => Promise<CallerPipe<"exec">>;

async function relay(session: SocketSession, open: Open): Promise<ExecResult> {
  const pipe = await open(await session.firstMessage());
  session.onAbort(() => pipe.close("the API is stopping, or the token no longer works"));
  session.passInput((input) => pipe.send(input)).catch(() => pipe.close("the client sent a message that is not valid"));
  for await (const output of pipe) {
    if ("exitCode" in output) return output;
    await session.write(output);
  }
  throw new RelayError("it gave no exit code");
}

/** `failure` begins the sentence for a relay that broke, and `needs` is what the first message must have. */
function serve(
  session: SocketSession,
  { failure, needs }: { failure: string; needs: string },
  open: Open,
): Promise<void> {
  return session.endWith(
    relay(session, open).catch((error: unknown) => ({
      error:
        error instanceof RelayError
          ? `${failure}: ${error.message.replace(/\.$/, "")}.`
          : `The first message must be JSON with ${needs}, as the manual's page on the API shows.`,
    })),
  );
}

/** Joins a client's WebSocket to a command in a task. `node` is the name of the task's node. */
export function runExec(store: Store, session: SocketSession, task: Task, node: string): Promise<void> {
  return serve(session, { failure: `The command on the node ${node} did not finish`, needs: "a command" }, (first) =>
    store.relay.call(task.node, "exec", { ...ExecStart.parse(first), container: task.containerId! }),
  );
}

/** Joins it to one TCP connection to a port of the task. */
export function runForward(store: Store, session: SocketSession, task: Task, node: string): Promise<void> {
  return serve(session, { failure: `A connection to ${task.service} on ${node} failed`, needs: "a port" }, (first) =>
    store.relay.call(task.node, "connect", { ...ForwardStart.parse(first), container: task.containerId! }),
  );
}
