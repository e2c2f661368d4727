import type { ContainerEvent } from "../engine.ts";
import { jsonLines } from "../streams.ts";
import type { Client } from "../transport/client.ts";

interface EngineEvent {
  Action: string;
  Actor: { ID: string; Attributes: Record<string, string> };
}

const actions: Record<string, ContainerEvent["action"]> = {
  die: "die",
  destroy: "destroy",
  pause: "pause",
  health_status: "health",
};

export async function watchContainers(
  client: Client,
  label: string,
  onEvent: (event: ContainerEvent) => void,
  signal: AbortSignal,
): Promise<{ ended: Promise<void> }> {
  const filters = JSON.stringify({ type: ["container"], label: [label], event: Object.keys(actions) });
  const stream = await client.call("report events", (docker) => docker.getEvents({ filters }), { signal });
  const follow = async (): Promise<void> => {
    for await (const { Action, Actor } of jsonLines<EngineEvent>(stream)) {
      const action = actions[Action.split(":")[0] ?? ""];
      if (action) onEvent({ id: Actor.ID, action, labels: Actor.Attributes });
    }
  };
  // The cause of a lost stream does not matter: the caller listens again, and lists the containers.
  return { ended: follow().catch(() => {}) };
}
