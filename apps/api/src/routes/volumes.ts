import { randomBytes } from "node:crypto";
import {
  authorizeExec,
  beginOperation,
  canCancel,
  chooseForRemoval,
  chooseVolume,
  isOwnVolume,
  isUnderWay,
  RefusedError,
  type VolumeOnNode,
  type VolumeOperation as Operation,
  type VolumeRequest,
  type VolumeFacts,
} from "@baton/core";
import {
  nodes,
  readVolumeOperation,
  submitVolumeOperation,
  updateVolumeOperation,
  volumeOperations,
} from "@baton/store";
import type { Context } from "hono";
import { z } from "zod";
import { maySee } from "../http/access.ts";
import { converse } from "../http/conversation.ts";
import { addRoute, authorOf, json, problems, type Routing } from "../http/routing.ts";
import { streamLifetime } from "../http/streaming.ts";
import { acceptWebSocket } from "../http/web-sockets.ts";
import { requireCurrentWorkers } from "../outdated-workers.ts";
import { Flag } from "../schemas/parameters.ts";
import {
  MoveVolumeRequest,
  Volume,
  type VolumeMessage,
  VolumeNode,
  VolumeOperation,
  VolumePath,
} from "../schemas/volumes.ts";
import { nodeNamed, readVolumeFacts, viewOperation, viewVolume } from "../volumes/facts.ts";
import { removeVolume } from "../volumes/removal.ts";
import { Transfer } from "../volumes/transfer.ts";

/** A deploy token sees only what belongs to its stacks and to no other. */
function isVisible(context: Context, { stacks }: { stacks: string[] }): boolean {
  const caller = context.get("caller");
  return caller.role !== "deploy" || (stacks.length > 0 && stacks.every((stack) => maySee(caller, stack)));
}

async function factsFor({ store }: Routing, context: Context): ReturnType<typeof readVolumeFacts> {
  const facts = await readVolumeFacts(store);
  return { ...facts, volumes: facts.volumes.filter((volume) => isVisible(context, volume)) };
}

/** A volume's data is open to a token that may run commands in the services that mount it. */
function authorize(routing: Routing, context: Context, { ownedNames }: VolumeFacts, volume: VolumeOnNode): void {
  const { token, confinement } = authorOf(routing, context.get("caller"));
  if (!confinement) return;
  for (const { name: service, stack, target } of volume.users)
    authorizeExec({ token, confinement }, { stack, service, template: target.spec.template }, target.spec, ownedNames);
  if (volume.users.length === 0 && !isOwnVolume(volume, ownedNames))
    throw new RefusedError("volume-needs-admin", { token, name: volume.name });
}

/** It sorts by time, and ends up in the names of copies. */
const newId = (now: number): string =>
  `${new Date(now).toISOString().slice(0, 19).replaceAll(/[-:]/g, "")}-${randomBytes(4).toString("hex")}`;

async function prepareOperation(
  routing: Routing,
  context: Context,
  { volume: name, node }: { volume: string; node?: string },
  requestFor: (facts: VolumeFacts) => VolumeRequest,
): Promise<Operation> {
  await requireCurrentWorkers(routing.store, "a volume's backup, restore or move");
  const facts = await factsFor(routing, context);
  const volume = chooseVolume(facts.volumes, name, nodeNamed(facts, node));
  authorize(routing, context, facts, volume);
  return beginOperation(facts, newId(facts.now), volume, requestFor(facts));
}

function addTransferRoute(routing: Routing, kind: "backup" | "restore", summary: string): void {
  const { app, store, log } = routing;
  const live = Flag.default(false).describe("Stop nothing. Files that change meanwhile may be torn.");
  const query = z.object({ node: VolumeNode, ...(kind === "backup" && { live }) });
  app.openapi(
    {
      method: "get",
      path: `/v1/volumes/{volume}/${kind}`,
      operationId: `${kind}Volume`,
      summary,
      request: { params: VolumePath, query },
      responses: { 101: { description: "A WebSocket, whose messages the manual describes." }, ...problems },
    },
    async (context) => {
      const input = { ...context.req.valid("param"), ...context.req.valid("query") };
      const operation = await prepareOperation(routing, context, input, () => ({ kind, live: input.live === true }));
      return acceptWebSocket(context, (socket) => {
        log.info({ token: context.get("caller").name, volume: input.volume }, `volume ${kind}`);
        const lifetime = streamLifetime(routing, context);
        void converse<VolumeMessage>(socket, lifetime, log, (client) =>
          new Transfer(store, operation, client, lifetime.signal).run(),
        );
      }) as never;
    },
  );
}

export function addVolumeRoutes(routing: Routing): void {
  const { store } = routing;
  const view = async (operation: Operation): Promise<VolumeOperation> =>
    viewOperation(operation, await store.documents.list(nodes));

  addRoute(routing, {
    path: "/v1/volumes",
    operationId: "listVolumes",
    summary: "List the stacks' volumes and their old copies",
    answer: json(z.array(Volume), "By name, and then by node."),
    async handle(_input, context) {
      const facts = await factsFor(routing, context);
      return facts.volumes.map((volume) => viewVolume(volume, facts.nodes));
    },
  });

  addRoute(routing, {
    method: "delete",
    path: "/v1/volumes/{volume}",
    operationId: "removeVolume",
    summary: "Remove a volume's old copies, and the volume too if no service mounts it",
    params: VolumePath,
    query: z.object({ node: VolumeNode, old: Flag.optional().describe("Only the old copies.") }),
    answer: json(z.array(Volume), "Those that were removed."),
    async handle({ volume: name, node, old = false }, context) {
      const facts = await factsFor(routing, context);
      const chosen = chooseForRemoval(facts.volumes, name, nodeNamed(facts, node), old);
      for (const volume of chosen) authorize(routing, context, facts, volume);
      for (const volume of chosen) await removeVolume(store, volume);
      return chosen.map((volume) => viewVolume(volume, facts.nodes));
    },
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/volumes/{volume}/move",
    operationId: "moveVolume",
    summary: "Move a volume to another node, with its services",
    params: VolumePath,
    body: MoveVolumeRequest,
    status: 202,
    answer: json(VolumeOperation, "It has begun."),
    async handle({ volume, body: { node, to } }, context) {
      const request = (facts: VolumeFacts): VolumeRequest => ({ kind: "move", to: nodeNamed(facts, to) });
      const operation = await prepareOperation(routing, context, { volume, node }, request);
      await submitVolumeOperation(store, operation);
      return view(operation);
    },
  });

  addTransferRoute(routing, "backup", "Read a volume as a .tar.gz");
  addTransferRoute(routing, "restore", "Replace a volume's files with those of a .tar.gz");

  addRoute(routing, {
    path: "/v1/volumes/{volume}/operations/{id}",
    operationId: "getVolumeOperation",
    summary: "Show a backup, restore or move",
    params: VolumePath.extend({ id: z.string().regex(/^[\w-]{1,64}$/) }),
    answer: json(VolumeOperation, "It is kept for a day after its end."),
    watch: true,
    async handle({ volume, id }, context) {
      const operation = await readVolumeOperation(store, id);
      if (operation?.volumes.includes(volume) && isVisible(context, operation)) return view(operation);
      throw new RefusedError("no-volume-operation", { name: volume });
    },
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/volumes/{volume}/cancel",
    operationId: "cancelVolumeOperation",
    summary: "Have a volume's backup, restore or move back out",
    params: VolumePath,
    status: 202,
    answer: json(VolumeOperation, "It is backing out."),
    async handle({ volume: name }) {
      const found = (await store.documents.list(volumeOperations)).find(
        (one) => isUnderWay(one) && one.volumes.includes(name),
      );
      if (!found) throw new RefusedError("no-volume-operation", { name });
      const cancelled = await updateVolumeOperation(
        store,
        found.id,
        (operation) => canCancel(operation) && { failure: operation.failure ?? "it was cancelled" },
      );
      if (!cancelled) throw new RefusedError("too-late-to-cancel", { name, kind: found.kind });
      return view(cancelled);
    },
  });
}
