// A connection to a port, made from inside a container's own network. So it needs only the engine's API, and works for
// any node, any network, and a server that listens on loopback. A sidecar makes it, since the image may have no shell.
import type { ConnectRequest } from "@baton/core";
import type { Execution } from "../engine-tools.ts";
import { isRefusal, messageOf, refused } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { runSystemContainer } from "../vips/system-container.ts";
import { exec } from "./exec.ts";
import { inspectContainer } from "./inspect.ts";

const NOT_LISTENING = 111;
const ATTEMPTS = 3;

/** Exits once it is the only process left, so that nothing has to remove the sidecar. */
const whileInUse = "while sleep 10; do set -- /proc/[0-9]*; (( $# > 1 )) || exit 0; done";

/** bash cannot close one direction of a socket. Where the host has no perl, the end of the input closes both. */
const relay = `exec 2>/dev/null
for host in "\${@:2}"; do exec 3<>"/dev/tcp/$host/$1" && connected=1 && break; done
[ -n "$connected" ] || exit ${NOT_LISTENING}
{ cat >&3; perl -e 'shutdown STDOUT, 1' >&3 && sleep 60; kill 0; } <&0 >/dev/null &
cat <&3
kill 0`;

async function runRelay(client: Client, { container, port }: ConnectRequest, signal: AbortSignal): Promise<Execution> {
  const task = await inspectContainer(client, container);
  if (task?.status !== "running") throw refused("its task has just ended");
  const sidecar = await runSystemContainer(client, {
    name: `baton-forward.${task.id.slice(0, 12)}`,
    labels: { "baton.forward": task.id },
    script: whileInUse,
    attachments: [],
    options: { user: "65534:65534", readOnly: true },
    sidecarOf: task.id,
  });
  const hosts = ["127.0.0.1", "::1", ...task.attachments.flatMap(({ address }) => address ?? [])];
  const command = ["/usr/bin/bash", "-c", relay, "relay", `${port}`, ...hosts];
  return exec(client, { container: sidecar.id, command, stdin: true, environment: {} }, signal);
}

export async function connect(client: Client, request: ConnectRequest, signal: AbortSignal): Promise<Execution> {
  for (let attempt = 1; ; attempt++) {
    try {
      const execution = await runRelay(client, request, signal);
      const exitCode = async (): Promise<number> => {
        if ((await execution.exitCode()) !== NOT_LISTENING) return 0;
        throw refused(`nothing in the task listens on port ${request.port}`);
      };
      return { ...execution, exitCode };
    } catch (error) {
      // An idle sidecar may be on its way out.
      if (attempt < ATTEMPTS) continue;
      const lacksBash = isRefusal(error) && messageOf(error).includes("/usr/bin/bash");
      throw lacksBash ? refused("forwarding needs /usr/bin/bash on the host that Docker runs on") : error;
    }
  }
}
