// Docker fixes the settings of a network or volume when it creates it, and later ignores those that it is given.
import type { FoundNetwork, FoundVolume } from "../model/inventory.ts";
import type { Mount, Network } from "../model/template.ts";
import { addressAfter, parseBlock } from "../placement/addresses.ts";

export type VolumeMount = Extract<Mount, { type: "volume" }>;
type Options = Record<string, string>;

/** Names the keys alone, since a value may be a password. */
function optionDrift(keys: string[], wanted: Options, found: Options): string[] {
  const differing = [...new Set(keys)].filter((key) => wanted[key] !== found[key]).toSorted();
  return differing.length > 0 ? [`driver_opts (${differing.join(", ")})`] : [];
}

/** The engine lists a plugin with the tag that a file may leave out. */
const untagged = (driver: string): string => driver.replace(/:latest$/, "");

/** The settings in which an existing network is not what a stack's file asks for, by their names in the file. */
export function networkDrift(stack: string, wanted: Network, found: FoundNetwork): string[] {
  // For a network that this stack did not create, compare only the settings that the file states.
  const isOwn = found.stack === stack;
  const { internal = false, driver, driverOptions = {}, subnet, gateway } = wanted;
  const hasDriver = driver
    ? untagged(driver) === untagged(found.driver)
    : !isOwn || ["bridge", "overlay"].includes(found.driver);
  const pool = found.subnets.find((one) => one.subnet === subnet);
  return [
    ...(internal !== found.internal && (internal || isOwn) ? ["internal"] : []),
    ...(hasDriver ? [] : ["driver"]),
    ...optionDrift(
      [...Object.keys(driverOptions), ...(isOwn ? found.declaredOptions : [])],
      driverOptions,
      found.options,
    ),
    ...(subnet && !pool ? ["subnet"] : []),
    ...(gateway && pool && (pool.gateway || firstHostOf(pool.subnet)) !== gateway ? ["gateway"] : []),
  ];
}

/** Older engines do not list a gateway that they chose themselves. */
function firstHostOf(subnet = ""): string | undefined {
  const block = parseBlock(subnet);
  return block && addressAfter(block.first, 1);
}

/** The settings in which an existing volume differs from the file. */
export function volumeDrift({ driver = "local", driverOptions = {} }: VolumeMount, found: FoundVolume): string[] {
  if (untagged(driver) !== untagged(found.driver)) return ["driver"];
  // Only the engine that created a plugin's volume knows its options.
  if (driver !== "local" && Object.keys(found.options).length === 0) return [];
  return optionDrift(Object.keys({ ...driverOptions, ...found.options }), driverOptions, found.options);
}
