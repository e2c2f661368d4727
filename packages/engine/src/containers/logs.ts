import { saysThat, hasStatus } from "../errors.ts";
import { framesOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { containerOf } from "./inspect.ts";

const timestamp = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.(\d{9})Z /;

/** The cursor is the time of the newest line, in nanoseconds since 1970. */
export async function readLogs(
  client: Client,
  id: string,
  { tail, cursor }: { tail: number; cursor?: string },
): Promise<{ lines: string[]; cursor?: string }> {
  const since = cursor === undefined ? 0 : asSeconds(BigInt(cursor) + 1n);
  const options = { stdout: true, stderr: true, timestamps: true, follow: false, tail, since } as const;
  const output = await client
    .call("read a container's log", (docker) => containerOf(docker, id).logs(options))
    .catch((error: unknown) => {
      if (hasStatus(error, 404, 409, 501) || saysThat(error, /does not support reading/)) return Buffer.alloc(0);
      throw error;
    });
  return parseLog(output, cursor);
}

const asSeconds = (nanoseconds: bigint): string => String(nanoseconds).replace(/\d{9}$/, ".$&");

function parseLog(output: Buffer, cursor: string | undefined): { lines: string[]; cursor?: string } {
  let newest = BigInt(cursor ?? 0);
  // A long line comes in parts, each with the same timestamp, and may be cut inside a character: latin1 keeps the bytes.
  const parts = framesOf(output).flatMap((frame) => frame.toString("latin1").split(/(?<=\n)/));
  const bytes = parts.map((part) => {
    const [prefix = "", seconds, fraction] = timestamp.exec(part) ?? [];
    const at = seconds ? BigInt(`${Date.parse(`${seconds}Z`) / 1000}${fraction}`) : 0n;
    if (at > newest) newest = at;
    return part.replaceAll(prefix, "");
  });
  const lines = Buffer.from(bytes.join(""), "latin1").toString().split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  return { lines, cursor: newest > 0n ? String(newest) : undefined };
}
