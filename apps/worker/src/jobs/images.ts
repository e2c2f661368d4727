import { type Change, type ImageLookup, imagesOf, serviceName, type ServiceSpec } from "@baton/core";
import { EngineError } from "@baton/engine";
import { changesOf, type Job, releasesOf, services, stacks, type Store, VaultError } from "@baton/store";
import { credentialFor } from "../containers/pulls.ts";
import type { DueTime, NodeContext } from "../context.ts";

const LOOKUPS_AT_ONCE = 8;

/** Asks one node what the images of an undecided change stand for. */
export async function lookUpImages(
  { store, engine }: NodeContext,
  job: Extract<Job, { kind: "images" }>,
): Promise<DueTime> {
  const change = await store.documents.get(changesOf(job.stack), job.change);
  if (!change) return undefined;
  const stack = await store.documents.get(stacks, job.stack);
  const logins = { ...stack?.credentials, ...change.credentials };
  const questions = imagesOf(change, await specBeingUpdated(store, change, stack?.release)).values();

  const answers = new Map<string, ImageLookup>();
  const answerAll = async (): Promise<void> => {
    for (const { image, localOnly } of questions) {
      try {
        answers.set(
          image,
          await engine.lookUpImage(image, { localOnly, credential: credentialFor(store, logins, image) }),
        );
      } catch (error) {
        if (!(error instanceof VaultError || (error instanceof EngineError && error.kind === "refused"))) throw error;
        answers.set(image, { found: "nowhere", message: error.message });
      }
    }
  };
  await Promise.all(Array.from({ length: LOOKUPS_AT_ONCE }, answerAll));

  await store.documents.transact(async (transaction) => {
    const current = await transaction.get(changesOf(job.stack), job.change);
    if (!current) return;
    const lookups = { ...current.lookups, [job.node]: Object.fromEntries(answers) };
    transaction.put(changesOf(job.stack), job.change, { ...current, lookups });
    transaction.wake({ kind: "stack", stack: job.stack });
  });
  return undefined;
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
