import { digest, type EngineVolume, type MovedVolume, type VolumeCalls } from "@baton/core";
import type Docker from "dockerode";
import { removeTemporary } from "../containers/files.ts";
import { listRaw } from "../containers/inspect.ts";
import { listFillers } from "../containers/project-files.ts";

import type { Client } from "../transport/client.ts";
import { copierLabel, removeCopiers } from "./copiers.ts";
import {
  announceRemoval,
  createRawVolume,
  guardVolumes,
  isNotice,
  listRawVolumes,
  removeRawVolume,
  removeVolume,
  withdrawRemoval,
} from "./removal.ts";

const copyLabel = "baton.copy-of";
/** A volume's labels cannot change, so an empty volume beside it has these. */
const [movedLabel, movedToLabel, movedAtLabel] = ["baton.moved", "baton.moved-to", "baton.moved-at"];

/** A Compose file can set any label, but not the name that goes with these, since that has no stack's prefix. */
const markName = (volume: string, at: number | string): string =>
  `baton-moved.${digest([volume, `${at}`]).slice(0, 16)}`;
const isMark = ({ Name, Labels }: Docker.VolumeInspectInfo): boolean =>
  Labels?.[movedLabel] !== undefined && Name === markName(Labels[movedLabel], Labels[movedAtLabel] ?? "");

export async function listMovedVolumes(client: Client): Promise<Record<string, MovedVolume>> {
  const marks = (await listRawVolumes(client, movedLabel))
    .filter(isMark)
    .map(
      ({ Labels }) => [Labels[movedLabel]!, { to: Labels[movedToLabel]!, at: Number(Labels[movedAtLabel]) }] as const,
    );
  return Object.fromEntries(marks.toSorted(([, a], [, b]) => a.at - b.at));
}

export async function fenceVolumes(client: Client): Promise<void> {
  const [fillers] = await Promise.all([listFillers(client), removeCopiers(client)]);
  await Promise.all(fillers.map((id) => removeTemporary(client, id)));
}

async function listVolumes(client: Client): Promise<EngineVolume[]> {
  const [volumes, running] = await Promise.all([
    listRawVolumes(client),
    listRaw(client, { status: ["running", "paused", "restarting"] }),
  ]);
  const mounts = running
    .filter(({ Labels }) => !Labels[copierLabel])
    .flatMap(({ Names, Labels, Mounts }) =>
      Mounts.map(({ Name, RW }) => ({
        volume: Name,
        container: { name: Names[0]!.slice(1), writes: RW, isTask: "baton.task" in Labels },
      })),
    );
  return volumes
    .filter((volume) => !isMark(volume) && !isNotice(volume))
    .map(({ Name, Driver, Options, Labels }) => ({
      name: Name,
      labels: Labels ?? {},
      isPlain: Driver === "local" && Object.keys(Options ?? {}).length === 0,
      containers: mounts.filter(({ volume }) => volume === Name).map(({ container }) => container),
      copyOf: Name.startsWith(`${Labels?.[copyLabel]}.`) ? Labels[copyLabel] : undefined,
    }));
}

export function volumeCalls(client: Client): VolumeCalls {
  return {
    listVolumes: () => listVolumes(client),
    async createVolume(name, { labels, copyOf }): Promise<void> {
      await createRawVolume(client, name, { ...labels, ...(copyOf && { [copyLabel]: copyOf }) });
      // The name of a copy is never used again, but a restore puts its files into the original.
      await guardVolumes(client, [copyOf ?? name], labels);
    },
    announceRemoval: (name) => announceRemoval(client, name),
    withdrawRemoval: (removal) => withdrawRemoval(client, removal),
    removeVolume: (name, removal) => removeVolume(client, name, removal),
    async markMoved(name, moved, at): Promise<void> {
      const mark = moved && markName(name, moved.at);
      if (mark)
        await createRawVolume(client, mark, {
          [movedLabel]: name,
          [movedToLabel]: moved.to,
          [movedAtLabel]: `${moved.at}`,
        });
      for (const other of (await listRawVolumes(client, `${movedLabel}=${name}`)).filter(isMark))
        if (other.Name !== mark && Number(other.Labels[movedAtLabel]) <= at) await removeRawVolume(client, other.Name);
    },
    removeCopiers: (operation) => removeCopiers(client, operation),
  };
}
