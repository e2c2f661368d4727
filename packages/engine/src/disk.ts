// Docker's API does not say how much room its disk has, so Baton asks the kernel: itself, or from a container.
import { statfs } from "node:fs/promises";
import type { DiskSpace } from "@baton/core";
import { runCheck } from "./containers/check.ts";
import { refused, saysThat } from "./errors.ts";
import { engineInfo, isInVirtualMachine } from "./facts.ts";
import type { Client } from "./transport/client.ts";
import { removeSystemContainer, runSystemContainer } from "./vips/system-container.ts";

/** With a fixed name, the next measure reuses and removes one that a killed worker left behind. */
const name = "baton-disk";
const TIMEOUT_MS = 20_000;

async function measureHere(client: Client): Promise<DiskSpace | undefined> {
  if (!client.endpoint.startsWith("unix:")) return undefined;
  const info = await engineInfo(client);
  if (isInVirtualMachine(info, client.endpoint)) return undefined;
  // A worker in a container has the socket, but not the folder.
  const found = await statfs(info.DockerRootDir).catch(() => undefined);
  if (!found) return undefined;
  const { bsize, blocks, bavail, files, ffree } = found;
  return { totalBytes: blocks * bsize, freeBytes: bavail * bsize, totalInodes: files, freeInodes: ffree };
}

async function measureInContainer(client: Client): Promise<DiskSpace> {
  try {
    const { id } = await runSystemContainer(client, {
      name,
      labels: { "baton.measures-disk": "true" },
      script: "sleep 60",
      attachments: [],
      options: { networkMode: "none", readOnly: true, user: "65534" },
    });
    // Docker mounts this file into every container from its data folder.
    const { output } = await runCheck(
      client,
      id,
      ["CMD", "stat", "-f", "-c", "%S %b %a %c %d", "/etc/hostname"],
      TIMEOUT_MS,
    );
    if (!/^\d+( \d+){4}$/.test(output.trim()))
      throw refused(`stat gave no figures in the container ${name}: ${output}`);
    const [size = 0, blocks = 0, free = 0, totalInodes = 0, freeInodes = 0] = output.trim().split(" ").map(Number);
    return { totalBytes: blocks * size, freeBytes: free * size, totalInodes, freeInodes };
  } catch (error) {
    if (!saysThat(error, /no space left on device/i)) throw error;
    return { totalBytes: 0, freeBytes: 0, totalInodes: 0, freeInodes: 0 };
  } finally {
    await removeSystemContainer(client, name);
  }
}

export async function measureDisk(
  client: Client,
  { mayRunContainer }: { mayRunContainer: boolean },
): Promise<DiskSpace | undefined> {
  return (await measureHere(client)) ?? (mayRunContainer ? measureInContainer(client) : undefined);
}
