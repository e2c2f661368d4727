import { containerOf, inspectRaw } from "./containers/inspect.ts";
import { removeContainer, signalContainer, startContainer } from "./containers/lifecycle.ts";
import { streamLogs } from "./containers/logs.ts";
import { postContainer } from "./containers/post.ts";
import { ignoring, messageOf, refused } from "./errors.ts";
import { engineInfo, isInVirtualMachine, isRootless } from "./facts.ts";
import { ensureImage } from "./images/images.ts";
import { Client } from "./transport/client.ts";

const attachedLabel = "baton.attached";
const leftoverGraceSeconds = 30;

export interface AttachedRequest {
  name: string;
  image: string;
  command: string[];
  /** `uid:gid` on this machine. */
  user: string;
  /** Each is `HOST-PATH:CONTAINER-PATH`. */
  binds: string[];
  onLine: (line: string) => void;
}

export interface Attached {
  /** Says how it ended, once it has been removed. Never rejects. */
  ended: Promise<string>;
  signal(signal: string): void;
}

/** Runs an image as if it were a child process: it has no network, and is reached through the folders that it shares. */
export async function runAttached(endpoint: string, request: AttachedRequest): Promise<Attached> {
  const client = new Client(endpoint, {});
  try {
    const id = await create(client, request);
    await startContainer(client, id);
    return {
      ended: follow(client, id, request.onLine)
        .catch(messageOf)
        .finally(() => client.close()),
      // If the engine cannot be reached, `ended` says so.
      signal: (signal) => void signalContainer(client, id, signal).catch(() => {}),
    };
  } catch (error) {
    client.close();
    throw error;
  }
}

async function create(client: Client, { name, image, command, user, binds }: AttachedRequest): Promise<string> {
  const info = await engineInfo(client);
  if (!client.endpoint.startsWith("unix:") || isInVirtualMachine(info, client.endpoint)) {
    throw refused(
      `Docker at ${client.endpoint} runs on another machine or in a virtual one, so it cannot share a socket.`,
    );
  }
  await ensureImage(client, image, {});
  await removeLeftover(client, name);
  return postContainer(client, name, undefined, () => ({
    Image: image,
    Cmd: command,
    // A rootless engine's root is this user.
    User: isRootless(info) ? "0:0" : user,
    Labels: { [attachedLabel]: "true" },
    HostConfig: {
      Binds: binds,
      NetworkMode: "none",
      UsernsMode: "host",
      SecurityOpt: ["label=disable"],
      LogConfig: { Type: "json-file", Config: { "max-size": "1m", "max-file": "2" } },
    },
  }));
}

/** If Baton was killed, the container of its last run is still there. */
async function removeLeftover(client: Client, name: string): Promise<void> {
  const leftover = await inspectRaw(client, name);
  if (!leftover) return;
  if (!leftover.Config.Labels?.[attachedLabel]) {
    throw refused(`A container named ${name} exists that Baton did not make. Rename or remove it.`);
  }
  const timeoutMs = 2 * leftoverGraceSeconds * 1000;
  await client
    .call(`stop ${name}`, (docker) => containerOf(docker, leftover.Id).stop({ t: leftoverGraceSeconds }), { timeoutMs })
    .catch(ignoring(304, 404));
  await removeContainer(client, leftover.Id);
}

async function follow(client: Client, id: string, onLine: (line: string) => void): Promise<string> {
  try {
    for await (const lines of streamLogs(client, { container: id, follow: true }))
      lines.forEach(({ text }) => onLine(text));
  } catch {
    // If the engine is gone, the next call reports that.
  }
  const { StatusCode } = await client.call<{ StatusCode: number }>("report an exit", (docker) =>
    containerOf(docker, id).wait(),
  );
  await removeContainer(client, id);
  return `exit code ${StatusCode}`;
}
