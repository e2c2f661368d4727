// A copier is a container that runs copier.py with the host's Python. It has no network, and sees only its volumes.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { addAbortSignal, type Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Copier, CopierRequest } from "@baton/core";
import type Docker from "dockerode";
import { containerOf, listRaw } from "../containers/inspect.ts";
import { postContainer } from "../containers/post.ts";
import { locateVolume } from "../containers/project-files.ts";
import { isRefusal, messageOf, refused, unreachable } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { ensureSystemImage, removeSystemContainer, systemImage } from "../vips/system-container.ts";
import { DONE, exchange } from "./exchange.ts";
import { listRawVolumes, removeRawVolume } from "./removal.ts";

/** Its value is the id of the operation. */
export const copierLabel = "baton.copier";
const COPIER_PREFIX = "baton-copier-";
const REMOVAL_TIMEOUT_MS = 30_000;

const prelude = `set -o pipefail
command -v python3 >/dev/null || { echo "python3 is missing. Install it there" >&2; exit 1; }
copier() { python3 -I -X utf8 -c "$0" "$@"; }`;

const labelsOf = ({ operation }: CopierRequest): Record<string, string> => ({ [copierLabel]: operation });

interface Launch {
  script: string;
  args?: string[];
  host: object;
}

async function launchOf(client: Client, request: CopierRequest): Promise<Launch> {
  // The engine would make an empty volume in place of a missing one.
  const pathOf = async (name: string): Promise<string> => {
    const volume = await locateVolume(client, name);
    if (!volume) throw refused(`the volume ${name} does not exist`);
    return volume.path;
  };
  const mounting = async (script: string, from: string[], to: string[]): Promise<Launch> => {
    await Promise.all([...from, ...to].map(pathOf));
    const mounts = (names: string[], root: string): object[] =>
      names.map((Source, i) => {
        const place = { Target: `/${root}/${i}`, ReadOnly: root === "from" };
        const Labels = root === "to" && "copy" in request ? labelsOf(request) : {};
        return { Type: "volume", Source, ...place, VolumeOptions: { NoCopy: true, Labels } };
      });
    return { script, host: { Mounts: [...mounts(from, "from"), ...mounts(to, "to")] } };
  };
  switch (request.command) {
    case "send":
      return mounting("copier send /from", request.volumes, []);
    case "receive":
      return mounting("copier receive /to", [], request.volumes);
    case "clone":
      return mounting("copier send /from | copier receive /to", [request.volume], [request.copy]);
    case "pack":
      return mounting("copier pack /from/0", [request.volume], []);
    case "inspect":
      return mounting("copier inspect /from/0", [request.volume], []);
    case "unpack":
      return mounting("copier unpack /to/0 /from/0", [request.volume], [request.copy]);
    case "swap": {
      // Docker cannot rename a volume, and a rename cannot cross mounts. So this mounts the folder that has both.
      const paths = await Promise.all([request.copy, request.volume].map(pathOf));
      const Source = posix.resolve(paths[0]!, "../..");
      const args = paths.map((path) => posix.join("/volumes", posix.relative(Source, path)));
      const host = { UsernsMode: "host", Mounts: [{ Type: "bind", Source, Target: "/volumes" }] };
      return { script: 'copier swap "$@"', args: request.folder ? [...args, request.folder] : args, host };
    }
  }
}

async function create(client: Client, request: CopierRequest): Promise<string> {
  const [{ script, args = [], host }] = await Promise.all([launchOf(client, request), ensureSystemImage(client)]);
  const program = readFileSync(new URL("copier.py", import.meta.url), "utf8");
  return postContainer(client, COPIER_PREFIX + randomBytes(6).toString("hex"), undefined, () => ({
    Image: systemImage,
    Entrypoint: ["/usr/bin/bash", "-c", `${prelude}\n${script} && echo ${DONE} >&2`, program, ...args],
    Env: ["PATH=/usr/bin:/usr/local/bin"],
    Labels: labelsOf(request),
    // Its input ends when its client goes away, and then so does the copier.
    OpenStdin: true,
    StdinOnce: true,
    HostConfig: {
      ...host,
      Binds: ["/usr:/usr:ro", "/etc/alternatives:/etc/alternatives:ro"],
      AutoRemove: true,
      NetworkMode: "none",
      ReadonlyRootfs: true,
      LogConfig: { Type: "none" },
      CapDrop: ["ALL"],
      CapAdd: ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"],
      SecurityOpt: ["no-new-privileges", "label=disable"],
    },
  }));
}

/** The engine makes a copy's volume anew if it was discarded a moment ago. Only then does it get the mount's label. */
async function refuseRemadeCopy(client: Client, id: string, request: CopierRequest): Promise<void> {
  if (!("copy" in request)) return;
  const remade = await listRawVolumes(client, `${copierLabel}=${request.operation}`);
  if (!remade.some(({ Name }) => Name === request.copy)) return;
  await removeSystemContainer(client, id);
  await removeRawVolume(client, request.copy);
  throw refused(`the volume ${request.copy} does not exist`);
}

/** dockerode's own call sends a body, which the engine would pass to the container as input. */
function attach({ modem }: Docker, id: string): Promise<Duplex> {
  const path = `/containers/${id}/attach?`;
  const options = { stream: true, stdin: true, stdout: true, stderr: true };
  const request = { path, method: "POST", options, file: Buffer.of(), hijack: true, isStream: true, statusCodes: {} };
  return new Promise((resolve, reject) =>
    modem.dial(request, (error, socket) => (error ? reject(error) : resolve(socket as Duplex))),
  );
}

export async function startCopier(client: Client, request: CopierRequest, signal: AbortSignal): Promise<Copier> {
  const id = await create(client, request);
  await refuseRemadeCopy(client, id, request);
  let socket: Duplex | undefined;
  try {
    socket = await client.call("attach to a copier", (docker) => attach(docker, id));
    addAbortSignal(signal, socket).on("error", () => {});
    await client.call("start a copier", (docker) => containerOf(docker, id).start());
  } catch (error) {
    socket?.destroy();
    await removeSystemContainer(client, id).catch(() => {});
    if (!isRefusal(error)) throw error;
    throw refused(`Docker cannot run the host's own programs in a container (${messageOf(error)})`);
  }
  return (input) => exchange(socket, request.command === "pack" ? undefined : input);
}

/** With no `operation`, those of all operations. */
export async function removeCopiers(client: Client, operation?: string): Promise<void> {
  const label = [operation === undefined ? copierLabel : `${copierLabel}=${operation}`];
  for (const giveUpAt = Date.now() + REMOVAL_TIMEOUT_MS; Date.now() < giveUpAt; await sleep(20)) {
    const copiers = (await listRaw(client, { label })).filter(({ Names }) => Names[0]?.startsWith(`/${COPIER_PREFIX}`));
    if (copiers.length === 0) return;
    await Promise.all(copiers.map(({ Id }) => removeSystemContainer(client, Id)));
  }
  throw unreachable("Docker does not remove a copier. Check the engine's log.");
}
