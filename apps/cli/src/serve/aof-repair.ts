// A power cut can leave Redis's append-only file ending in half a write, or in zeros.
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CliError } from "../cli-error.ts";
import type { RedisProgram } from "./redis-program.ts";

const COPIES_KEPT = 3;

export interface Repair {
  file: string;
  /** A folder with all of Redis's files as they were. */
  copy: string;
  droppedBytes: number;
  /** The collections that the dropped write was changing, as far as it can be read. */
  collections: string[];
}

/** What the tool is given, and the file that Redis appends to. Before Redis 7 they are one. */
function findFiles(dir: string): { entry: string; last: string } | undefined {
  const manifest = join(dir, "appendonlydir/appendonly.aof.manifest");
  const single = join(dir, "appendonly.aof");
  if (!existsSync(manifest)) return existsSync(single) ? { entry: single, last: single } : undefined;
  const name = [...readFileSync(manifest, "utf8").matchAll(/^file (\S+)/gm)].at(-1)?.[1];
  return name === undefined ? undefined : { entry: manifest, last: join(dirname(manifest), name) };
}

function keepCopy(dir: string): string {
  const prefix = `${basename(dir)}-damaged-`;
  const copy = join(dirname(dir), prefix + new Date().toISOString().replaceAll(":", ""));
  try {
    cpSync(dir, copy, { recursive: true });
  } catch (error) {
    rmSync(copy, { recursive: true, force: true });
    throw error;
  }
  const copies = readdirSync(dirname(dir)).filter((name) => name.startsWith(prefix));
  for (const old of copies.toSorted().slice(0, -COPIES_KEPT)) {
    if (old !== basename(copy)) rmSync(join(dirname(dir), old), { recursive: true });
  }
  return copy;
}

/** Cuts off an unfinished last write. Returns nothing if that is not what is wrong with the files. */
export async function repairAof(dir: string, redis: RedisProgram): Promise<Repair | undefined> {
  const files = findFiles(dir);
  if (!files || !existsSync(files.last)) return undefined;
  const { entry, last } = files;
  // The tool stops at the first damaged file.
  const verdict = [...(await redis.checkAof(entry, [])).matchAll(/size=(\d+), ok_up_to=(\d+)/g)].at(-1);
  const [size, soundBytes] = [Number(verdict?.[1]), Number(verdict?.[2])];
  if (size !== statSync(last).size || soundBytes === size) return undefined;

  const dropped = readFileSync(last).subarray(soundBytes).toString("latin1");
  // Each write is synced before the next, so a transaction that follows a finished one shows that one was acknowledged.
  if (/\r\nEXEC\r\n.*\r\nMULTI\r\n/is.test(dropped)) {
    throw new CliError(
      `${last} is damaged at byte ${soundBytes} of ${size}, and later writes follow. Check the disk. ` +
        `Then move ${dir} away, start Baton and restore a backup; or copy that folder, and give up the later writes with: ` +
        `redis-check-aof --fix ${entry}`,
      1,
    );
  }
  const copy = keepCopy(dir);
  await redis.checkAof(entry, ["--fix"]);
  if (statSync(last).size !== soundBytes) return undefined;
  const names = [...dropped.matchAll(/\r\nbaton:documents:([\w:.-]+)\r\n/g)].map(([, name]) => name!);
  return { file: last, copy, droppedBytes: size - soundBytes, collections: [...new Set(names)] };
}

export function describeRepair({ file, copy, droppedBytes, collections }: Repair): string {
  const what = collections.length > 0 ? `an unfinished write to ${collections.join(", ")}` : "no readable change";
  return (
    `${file} had a damaged end, as after a power cut. Its last ${droppedBytes} bytes were dropped, which held ${what}. ` +
    `The files as they were are in ${copy}. "baton doctor" names any stack that must be deployed again.`
  );
}
