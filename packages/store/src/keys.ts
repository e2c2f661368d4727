/** The number of the stored format. Code refuses to write to a store with a higher one. */
export const FORMAT = 1;

/** Every key and channel outside the collections of documents and BullMQ's own. */
export const keys = {
  meta: "baton:meta",
  epochs: "baton:epochs",
  versions: "baton:versions",
  due: "baton:due",
  running: "baton:running",
  awaitingEdges: "baton:awaiting-edges",
  edgeLeases: "baton:edge-leases",
  edgeReports: "baton:edge-reports",
  workers: "baton:workers",
  reachedByWorker: "baton:reached-by-worker",
  reachedByEdge: "baton:reached-by-edge",
  queues: "baton:queue",
  stepFigures: "baton:step-figures",
  trafficPairs: "baton:traffic-pairs",
  documents: (collection: string): string => `baton:documents:${collection}`,
  index: (collection: string): string => `baton:index:${collection}`,
  journal: (name: string): string => `baton:journal:${name}`,
  trafficTotals: (service: string): string => `baton:traffic-totals:${service}`,
  trafficSeries: (service: string): string => `baton:traffic-series:${service}`,
  note: (name: string): string => `baton:note:${name}`,
} as const;

export const channels = {
  /** Carries the name of a collection that changed. */
  changed: "baton:changed",
  /** Something was written. */
  committed: "baton:committed",
  edgeReported: "baton:edge-reported",
  nodeCalls: "baton:node-calls",
  inbox: (process: string): string => `baton:inbox:${process}`,
} as const;
