import {
  type Change,
  type ImageLookup,
  imagesOf,
  isShipped,
  type Service,
  serviceName,
  type ServiceSpec,
} from "@baton/core";
import { EngineError, type LookUpOptions } from "@baton/engine";
import { changesOf, type WorkItem, releasesOf, services, stacks, type Store, VaultError } from "@baton/store";
import pMap from "p-map";
import { credentialFor } from "../containers/pulls.ts";
import type { DueTime, NodeContext } from "../context.ts";

const LOOKUPS_AT_ONCE = 8;

/** A token must not run an image that was shipped for another stack, by whatever name or id it asks for it. */
const isOfOtherStack = (answer: ImageLookup, stack: string): boolean =>
  answer.found === "local" && answer.shippedFor?.includes(stack) === false;

/** Asks one node what the images of an undecided change stand for. Only the first node to answer asks the registry. */
export async function lookUpImages(
  context: NodeContext,
  item: Extract<WorkItem, { kind: "images" }>,
): Promise<DueTime> {
  const { store, images } = context;
  const change = await store.documents.get(changesOf(item.stack), item.change);
  if (!change) return undefined;
  const stack = await store.documents.get(stacks, item.stack);
  const logins = { ...stack?.credentials, ...change.credentials };
  const all = await store.documents.list(services);
  const questions = imagesOf(change, await specBeingUpdated(store, change, stack?.release), all);
  const running = runningPins(all, item.stack);
  const isDryRun = change.request.kind === "deploy" && change.request.dryRun;

  const lookUp = async (image: string, localOnly: boolean): Promise<ImageLookup> => {
    const earlier = Object.values(change.lookups).flatMap((lookups) => lookups[image] ?? []);
    const settled = change.lookups[item.node]?.[image] ?? earlier.find(({ found }) => found === "registry");
    if (settled) return settled;
    const options = { localOnly, skipsRegistry: earlier.length > 0, credential: credentialFor(store, logins, image) };
    const answer = await lookUpBeside(context, image, running.get(image), options);
    if (change.author?.confinement && isOfOtherStack(answer, item.stack))
      return { found: "nowhere", message: `The image ${image} is not on the engine. Build or load it there.` };
    // The tag could be built again before this node gets its first task.
    if (answer.found === "local" && !isDryRun) await images.reserve(answer.pinned, answer.fingerprint);
    return answer;
  };
  const answers = new Map<string, ImageLookup>();
  await pMap(
    questions,
    async ({ image, localOnly }) => {
      try {
        answers.set(image, await lookUp(image, localOnly));
      } catch (error) {
        if (!(error instanceof VaultError || (error instanceof EngineError && error.kind === "refused"))) throw error;
        answers.set(image, { found: "nowhere", message: error.message });
      }
    },
    { concurrency: LOOKUPS_AT_ONCE },
  );

  await store.documents.transact(async (transaction) => {
    const current = await transaction.get(changesOf(item.stack), item.change);
    if (!current) return;
    const lookups = { ...current.lookups, [item.node]: Object.fromEntries(answers) };
    transaction.put(changesOf(item.stack), item.change, { ...current, lookups });
    transaction.wake({ kind: "stack", stack: item.stack });
  });
  return undefined;
}

/** Answers with the `running` pin if the engine has that image under another id, or has it but has lost its tag. */
async function lookUpBeside(
  { engine, images }: NodeContext,
  image: string,
  running: string | undefined,
  options: LookUpOptions,
): Promise<ImageLookup> {
  const answer = await engine.lookUpImage(image, { ...options, hasFallback: running !== undefined });
  if (running === undefined || answer.found === "registry") return answer;
  const fingerprint = await images.fingerprintOf(running);
  if (answer.found === "local") {
    // In the containerd store, a pulled image's id is its digest.
    const isSameImage =
      running.endsWith(`@${answer.pinned}`) || (fingerprint !== undefined && answer.fingerprint === fingerprint);
    return isSameImage ? { ...answer, pinned: running } : answer;
  }
  // The planner decides whether a shipped image is kept, since the client may have a newer one.
  if (isShipped(running)) return answer;
  const kept = await engine.findImage(running, fingerprint);
  if (!kept) return answer;
  const note = `Keeping the ${image} that runs now, since no image of that name was found.`;
  return { found: "local", pinned: running, fingerprint: kept.fingerprint, note, registry: answer.registry };
}

/** By image reference: what it stands for in the stack's services. The later release wins where they differ. */
function runningPins(all: Service[], stack: string): Map<string, string | undefined> {
  const targets = all
    .filter((service) => service.stack === stack && !service.target.removing)
    .map(({ target }) => target)
    .toSorted((a, b) => a.release - b.release);
  return new Map(targets.map(({ spec: { template } }) => [template.image, template.pinnedImage]));
}

async function specBeingUpdated(
  store: Store,
  { stack, request }: Change,
  newest?: number,
): Promise<ServiceSpec | undefined> {
  if (request.kind !== "update") return undefined;
  const service = await store.documents.get(services, serviceName(stack, request.service));
  return service?.target.spec ?? (await store.documents.get(releasesOf(stack), `${newest}`))?.services[request.service];
}
