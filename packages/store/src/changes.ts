import {
  type Author,
  type Change,
  type ChangeRequest,
  type Content,
  contentsOf,
  type DecidedChange,
  mapContents,
  RefusedError,
  type RegistryCredential,
  type ServiceSpec,
} from "@baton/core";
import { blobsOf, changesOf, decisionOf, secrets } from "./collections.ts";
import type { Store } from "./store.ts";
import type { Transaction } from "./transaction.ts";

const MAX_PENDING = 100;

export interface Submission {
  stack: string;
  /** A second submission with the same id does nothing. */
  id: string;
  request: ChangeRequest;
  author?: Author;
  /** By registry. */
  credentials?: Record<string, RegistryCredential>;
}

/** A blob does not say which secret it came from. */
function secretNamesOf(spec: ServiceSpec): Pick<ServiceSpec, "externalSecrets" | "secretFiles"> {
  const used = new Set(contentsOf(spec).flatMap((content) => ("secret" in content ? content.secret : [])));
  const { files } = spec.template;
  const named = files.flatMap(({ target, content }) =>
    "secret" in content ? [[target, content.secret] as const] : [],
  );
  return {
    externalSecrets: used.size > 0 ? [...used].toSorted() : undefined,
    secretFiles: files.length > 1 && named.length > 0 ? Object.fromEntries(named) : undefined,
  };
}

/** Moves a spec's secret bytes into encrypted blobs, named by content so that only a real edit changes the spec. */
async function sealContents(
  store: Store,
  transaction: Transaction,
  { stack, request }: Submission,
): Promise<ChangeRequest> {
  if (request.kind !== "deploy") return request;
  const named = new Map<string, Buffer>();
  for (const content of Object.values(request.spec.services).flatMap(contentsOf)) {
    if (!("secret" in content) || named.has(content.secret)) continue;
    const secret = await store.documents.get(secrets, content.secret);
    if (!secret) throw new RefusedError("secret-missing", { name: content.secret });
    named.set(content.secret, store.vault.unseal(secret.sealed));
  }

  const written = new Set<string>();
  // A spec may name one large secret thousands of times.
  const digests = new Map([...named.values()].map((bytes) => [bytes, store.vault.digest(bytes)]));
  const seal = (content: Content): Content => {
    if ("blob" in content) throw new RefusedError("blob-in-spec");
    const bytes = "data" in content ? Buffer.from(content.data, "base64") : named.get(content.secret)!;
    const blob = digests.get(bytes) ?? store.vault.digest(bytes);
    if (!request.dryRun && !written.has(blob)) transaction.put(blobsOf(stack), blob, store.vault.seal(bytes));
    written.add(blob);
    return { blob };
  };
  const services = Object.entries(request.spec.services).map(
    ([name, spec]) => [name, { ...mapContents(spec, seal), ...secretNamesOf(spec) }] as const,
  );
  return { ...request, spec: { services: Object.fromEntries(services) } };
}

/** Stores what a user asked for and wakes the stack's planner, which decides it. */
export async function submitChange(store: Store, submission: Submission): Promise<void> {
  const { stack, id } = submission;
  if (!/^[\w.-]{1,128}$/.test(id)) throw new RefusedError("invalid-change-id");
  await store.documents.transact(async (transaction) => {
    const pending = await transaction.list(changesOf(stack));
    if (pending.some((change) => change.id === id) || (await store.journals.readNote(decisionOf(stack, id)))) return;
    if (pending.length >= MAX_PENDING) throw new RefusedError("too-many-changes", { stack, limit: MAX_PENDING });
    transaction.put(changesOf(stack), id, {
      id,
      stack,
      order: Math.max(0, ...pending.map(({ order }) => order)) + 1,
      createdAt: store.now(),
      request: await sealContents(store, transaction, submission),
      author: submission.author,
      lookups: {},
      credentials: store.vault.sealEach(submission.credentials ?? {}),
    });
    transaction.wake({ kind: "stack", stack }, submission.request.kind);
  });
}

export async function readChange(
  store: Store,
  stack: string,
  id: string,
): Promise<{ pending: Change } | { decided: DecidedChange } | undefined> {
  // Read the pending change first: deciding it deletes that and writes the note, so this order cannot miss both.
  const pending = await store.documents.get(changesOf(stack), id);
  if (pending) return { pending };
  const decided = await store.journals.readNote(decisionOf(stack, id));
  return decided && { decided };
}
