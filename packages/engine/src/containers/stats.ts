import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { containerOf } from "./inspect.ts";

/** Without `one-shot` the engine takes a second reading, a second later. */
export async function cpuTimeMs(client: Client, id: string): Promise<number | undefined> {
  const stats = await client
    .call("read the container's statistics", (docker) =>
      containerOf(docker, id).stats({ stream: false, "one-shot": true }),
    )
    .catch(ignoring(404, 409));
  const used = stats?.cpu_stats?.cpu_usage?.total_usage;
  return used ? Math.round(used / 1e6) : undefined;
}
