import { diskFinding, type Finding, findings, type Node } from "@baton/core";
import { disks, RelayError, type Store } from "@baton/store";
import { firstAnswer } from "../first-answer.ts";

const MEASURE_TIMEOUT_MS = 8000;
/** Two of the workers' own measures would have come in this time. */
const OUTDATED_AFTER_MS = 12 * 60_000;

async function checkNodeDisk(store: Store, { id, name }: Node): Promise<Finding> {
  const answer = await firstAnswer(store.relay.call(id, "disk", null), MEASURE_TIMEOUT_MS);
  const reading = await store.documents.get(disks, id);
  if (reading && store.now() - reading.at < OUTDATED_AFTER_MS) return diskFinding(name, reading);
  const cause = answer instanceof RelayError ? `: ${answer.message.replace(/\.$/, "")}` : "";
  const fix = "Watch it by other means, or run a worker on that host.";
  return findings.warning("Disk", `Docker's disk on ${name} could not be measured${cause}.`, fix);
}

/** Has each node that is ready measured anew, since the user may just have made room. */
export const checkDisks = (store: Store, all: Node[]): Promise<Finding[]> =>
  Promise.all(all.filter(({ state }) => state === "ready").map((node) => checkNodeDisk(store, node)));
