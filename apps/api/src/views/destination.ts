import {
  type Constraint,
  isShipped,
  type Node,
  platformOf,
  projectMountsOf,
  shortNameOf,
  type ServiceSpec,
  unmetConstraint,
} from "@baton/core";
import { filledVolumesOf, nodes, pins, releasesOf, stacks, type Store } from "@baton/store";
import type { Destination } from "../schemas/shipping.ts";
import { storedServices } from "./service.ts";

/** The nodes on which any of these placements may run. If there is none, all are returned: the deploy says why. */
export function nodesFor(all: Node[], placements: Constraint[][]): Node[] {
  const fitting = all.filter((node) => placements.some((constraints) => !unmetConstraint(node, constraints)));
  return fitting.length > 0 ? fitting : all;
}

type Used = Pick<ServiceSpec, "template" | "livePaths" | "imagePlatforms"> & { service: string };

/** What the stack's services run or are about to, and what its containers show after Redis lost writes. Newest last. */
async function specsInUse(store: Store, stack: string, all: Node[]): Promise<Used[]> {
  const { documents } = store;
  const orphans = all.flatMap((node) => node.orphans).filter((task) => task.stack === stack);
  const living = (await storedServices(store, stack)).filter(({ target }) => !target.removing);
  const newest = await documents.get(releasesOf(stack), `${(await documents.get(stacks, stack))?.release}`);
  return [
    ...orphans.map((task) => ({ service: shortNameOf(task), template: task.template })),
    ...living.map(({ name, target }) => ({ ...target.spec, service: shortNameOf({ stack, service: name }) })),
    ...Object.entries(newest?.state === "rolling" ? newest.services : {}).map(([service, spec]) => ({
      ...spec,
      service,
    })),
  ];
}

/** What a client must know to decide what to build and ship for a stack. */
export async function viewDestination(store: Store, stack: string, placements: Constraint[][]): Promise<Destination> {
  const all = (await store.documents.list(nodes)).filter(({ removing }) => !removing);
  const specs = await specsInUse(store, stack, all);
  const mounted = specs.flatMap(({ service, template, livePaths }) =>
    template.mounts.flatMap((mount) => {
      if (mount.type !== "bind" || mount.project) return [];
      const liveOn = livePaths?.sources.includes(mount.source) ? livePaths.node : undefined;
      if (liveOn && !all.some(({ id }) => id === liveOn)) return [];
      return { service, source: mount.source, target: mount.target, isWritten: !mount.readOnly, liveOn };
    }),
  );
  // A pin outlives `rm`, and so does the data that it names.
  const pinned = ((await store.documents.get(pins, stack)) ?? []).flatMap(({ service, data }) =>
    data
      .filter((source) => source.startsWith("/") && !mounted.some((bind) => bind.source === source))
      .map((source) => ({ service: shortNameOf({ stack, service }), source, isWritten: true })),
  );
  const [only] = all.length === 1 ? all : [];
  const { documents: filled } = await store.documents.listVersioned(filledVolumesOf(stack));
  return {
    platforms: placements.map((one) =>
      [...new Set(nodesFor(all, [one]).map(({ engine }) => platformOf(engine)))].toSorted(),
    ),
    onlyNode: only && { id: only.id, engineId: only.engine.id, host: only.host },
    images: specs.flatMap(({ template: { image, pinnedImage: pin }, imagePlatforms: platforms }) =>
      isShipped(pin) ? { image, pin, platforms } : [],
    ),
    binds: [...mounted, ...pinned],
    files: specs
      .flatMap(({ template }) => projectMountsOf(template))
      .map(({ project, type, source }) => ({ ...project, volume: type === "volume" ? source : undefined })),
    filled: [...filled]
      .filter(([, { state }]) => state !== "filling")
      .map(([id, { pin }]) => ({ volume: id.split(" ")[0]!, pin })),
  };
}
