import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Parts of the paths of the files that take longest, in order. */
const longest = [
  "simulation/simulation.test",
  "simulation/mutants.test",
  "edge/src/node-versions.test",
  "cluster/shipping.integration",
  "cluster/volumes.integration",
  "cluster/nodes.integration",
  "stacks/names.integration",
  "src/dashboard.integration",
  "stacks/services.integration",
  "setup/setup.integration",
  "stacks/shop.integration",
  "src/operations.integration",
  "integration/processes.integration",
  "cluster/second-host.integration",
  "cluster/redis.integration",
  "integration/scaling.integration",
  "integration/guarantees.integration",
  "integration/rollback.integration",
  "stacks/call-faults.integration",
  "integration/short-set.integration",
  "formats/formats.integration",
  "integration/serve.integration",
  "stacks/calls.integration",
  "src/routes.integration",
  "stacks/lifecycle.integration",
  "install/install.integration",
  "src/streams.integration",
  "tasks/start.integration",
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
