import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Parts of the paths of the files that take longest, in order. */
const longest = [
  "simulation/simulation.test",
  "simulation/mutants.test",
  "edge/src/node-versions.test",
  "cluster/nodes.integration",
  "stacks/names.integration",
  "stacks/call-faults.integration",
  "integration/guarantees.integration",
  "integration/processes.integration",
  "cluster/volumes.integration",
  "stacks/services.integration",
  "setup/setup.integration",
  "cluster/redis.integration",
  "stacks/shop.integration",
  "stacks/calls.integration",
  "cluster/shipping.integration",
  "cluster/overlays.integration",
  "three-hosts.integration",
  "integration/rollback.integration",
  "integration/scaling.integration",
  "cluster/second-host.integration",
  "integration/short-set.integration",
];

function rank({ moduleId }: TestSpecification): number {
  const index = longest.findIndex((part) => moduleId.includes(part));
  return index === -1 ? longest.length : index;
}

/**
 * A long file that starts last leaves the other cores idle. In a fresh clone Vitest has no timings and orders files by
 * their size, which says little about their duration.
 */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}
