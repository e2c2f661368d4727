/** A network that an engine has. */
export interface FoundNetwork {
  name: string;
  driver: string;
  internal: boolean;
  /** The engine adds options of its own to those that it was given. */
  options: Record<string, string>;
  /** The keys of the options that a file gave it, where Baton recorded them. */
  declaredOptions: string[];
  subnets: { subnet?: string; gateway?: string }[];
  /** The stack that Baton made it for. */
  stack?: string;
}

/** A volume that an engine has. */
export interface FoundVolume {
  name: string;
  driver: string;
  options: Record<string, string>;
}

export interface InventoryQuery {
  networks: string[];
  volumes: string[];
}

/** Those of the networks and volumes in a query that exist on one node. */
export interface Inventory {
  /** `isUsed` counts containers in any state. */
  networks: (FoundNetwork & { isUsed: boolean })[];
  volumes: FoundVolume[];
}

/** What the nodes were asked before a change is decided, and what they have answered. */
export interface InventoryRound {
  query: InventoryQuery;
  askedAt: number;
  nodes: string[];
  /** By node id. */
  answers: Record<string, Inventory>;
}
