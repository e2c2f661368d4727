import { digest, type EngineVolume, type MovedVolume, type VolumeCalls } from "@baton/core";
import type Docker from "dockerode";
import { listRaw } from "../containers/inspect.ts";
import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { copierLabel, removeCopiers } from "./copiers.ts";

const copyLabel = "baton.copy-of";
/** A volume's labels cannot change, so an empty volume beside it has these. */
const [movedLabel, movedToLabel, movedAtLabel] = ["baton.moved", "baton.moved-to", "baton.moved-at"];
/** The engine deletes the files before it answers. */
const REMOVE_TIMEOUT_MS = 10 * 60_000;

async function listRawVolumes(client: Client, label?: string): Promise<Docker.VolumeInspectInfo[]> {
  const options = label === undefined ? {} : { filters: { label: [label] } };
  return (await client.call("list volumes", (docker) => docker.listVolumes(options))).Volumes ?? [];
}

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
    .filter((volume) => !isMark(volume))
    .map(({ Name, Driver, Options, Labels }) => ({
      name: Name,
      labels: Labels ?? {},
      isPlain: Driver === "local" && Object.keys(Options ?? {}).length === 0,
      containers: mounts.filter(({ volume }) => volume === Name).map(({ container }) => container),
      copyOf: Name.startsWith(`${Labels?.[copyLabel]}.`) ? Labels[copyLabel] : undefined,
    }));
}

export function volumeCalls(client: Client): VolumeCalls {
  const create = async (Name: string, Labels: Record<string, string>): Promise<void> =>
    void (await client.call(`create the volume ${Name}`, (docker) => docker.createVolume({ Name, Labels })));
  const removeVolume = async (name: string): Promise<void> => {
    const remove = (docker: Docker): Promise<unknown> => docker.getVolume(encodeURIComponent(name)).remove();
    await client.call(`remove the volume ${name}`, remove, { timeoutMs: REMOVE_TIMEOUT_MS }).catch(ignoring(404));
  };
  return {
    listVolumes: () => listVolumes(client),
    createVolume: (name, { labels, copyOf }) => create(name, { ...labels, ...(copyOf && { [copyLabel]: copyOf }) }),
    removeVolume,
    async markMoved(name, moved): Promise<void> {
      const mark = moved && markName(name, moved.at);
      if (mark) await create(mark, { [movedLabel]: name, [movedToLabel]: moved.to, [movedAtLabel]: `${moved.at}` });
      for (const earlier of await listRawVolumes(client, `${movedLabel}=${name}`))
        if (earlier.Name !== mark && isMark(earlier)) await removeVolume(earlier.Name);
    },
    removeCopiers: (operation) => removeCopiers(client, operation),
  };
}
