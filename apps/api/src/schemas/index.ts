export type * from "./insights.ts";
export type * from "./maintenance.ts";
export type * from "./operations.ts";
export type * from "./requests.ts";
export type * from "./resources.ts";
export type * from "./runs.ts";
export type * from "./shipping.ts";
export type * from "./stats.ts";
export type * from "./streams.ts";
export type * from "./tokens.ts";

export type * from "./certificates.ts";

export type * from "./volumes.ts";
