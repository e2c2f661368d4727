export * from "./engine.ts";
export type * from "./engine-tools.ts";
export { openEngine } from "./open-engine.ts";
export { checkEndpoint, type EndpointCheck, type ParsedEndpoint } from "./transport/endpoint.ts";
export { contextTlsFolder, localCredentials, localEndpoint } from "./transport/local-engine.ts";
export { type Attached, type AttachedRequest, runAttached } from "./run-attached.ts";

export { digestsOfBase, filesConfig, parseConfig, readSavedImage, readTar, Spool } from "./images/archive.ts";
export { roleLabel as VIP_LABEL } from "./vips/system-container.ts";
export type * from "./vips/types.ts";
export { describeUnknownHost } from "./transport/ssh/host-keys.ts";
export { sshKeyProblem } from "./transport/ssh/private-key.ts";
export { sshSettings } from "./transport/ssh/program.ts";
