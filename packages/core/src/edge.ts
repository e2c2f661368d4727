// The part of the core that an edge runs. It leaves out the schemas, since zod would cost each process 12 MB.
export type * from "./index.ts";
export { listenerKey, routeKey } from "./model/ingress-keys.ts";
export * from "./model/middleware-rules.ts";
export { LoadMeter } from "./scaling/load-meter.ts";
export {
  callsKey,
  coarseLatency,
  countRequest,
  linkKey,
  noTraffic,
  pairOf,
  requestsIn,
  withCoarseLatency,
} from "./traffic.ts";
export * from "./findings.ts";
export { mergeTables, withSavedSettings } from "./recovery/route-table.ts";

export { calledPort, redirectPrefix } from "./calls/encoding.ts";
export { callAddress } from "./calls/networks.ts";
