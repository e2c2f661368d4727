export const MB = 1024 * 1024;

/** Each is stated in docs/edge.md. */
export const defaultLimits = {
  headBytes: 32 * 1024,
  responseHeadBytes: 64 * 1024,
  headMs: 30_000,
  /** Longer than the 60 s of the common cloud balancers, so that they close first. */
  idleMs: 75_000,
  /** For a client that neither sends the rest of its body nor reads its answer. */
  stallMs: 300_000,
  connections: 50_000,
  /** For all HTTP/2 connections from outside, and again for those between services. */
  http2Bytes: 256 * MB,
  heldPerService: 4096,
  /** How long requests are held while every backend refuses connections, so that a crash can reach the route table. */
  refusedMs: 5000,
};
export type Limits = typeof defaultLimits;
