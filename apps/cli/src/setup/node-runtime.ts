// Which Node runs Baton on a host, and how it gets there.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";

import type { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { CliError } from "../cli-error.ts";
import { type HostFacts, isOlder } from "./facts.ts";
import type { Host } from "./remote-host.ts";

const OLDEST_NODE = "20.19";
const DOWNLOAD_TIMEOUT_MS = 30 * 60_000;
const MAX_ARCHIVE_BYTES = 200 * 2 ** 20;

export interface NodeRelease {
  version: string;
  /** Of the .tar.gz for Linux, by architecture. */
  sha256: Record<string, string | undefined>;
}

/** The checksums are those in the release's SHASUMS256.txt. */
export const officialNode: NodeRelease = {
  version: "24.22.0",
  sha256: {
    x64: "28ea0a438de9a13bd7891fd758eee6c7819ee8af5442dfd8d45bd65e56d4228c",
    arm64: "b7e7991d5407815adfa74a2a9cd4db683552c8ce32ff4a295c22e972849c3f5d",
  },
};

export interface ClientNode {
  version: string;
  platform: string;
  arch: string;
  /** False for a distribution's build, which needs that distribution's libraries. */
  isSelfContained: boolean;
}

export function clientNode(): ClientNode {
  const isShared = Object.entries(process.config.variables).some(
    ([name, value]) => name.startsWith("node_shared") && String(value) === "true",
  );
  return { version: process.versions.node, platform: process.platform, arch: process.arch, isSelfContained: !isShared };
}

export type NodeChoice =
  | { source: "host"; version: string; path: string }
  /** `kept` is the one that an earlier run uploaded. */
  | { source: "kept" | "client" | "official"; version: string };

/** The units hide home folders, and a snap's `node` is only a launcher. */
const isSystemWide = (path: string): boolean => !/^\/(home|root|run\/user|snap)\/|\/snap$/.test(path);

export function chooseNode({ nodes, ownNode, arch }: HostFacts, client: ClientNode): NodeChoice {
  const usable = nodes.find(({ version, path }) => !isOlder(version, OLDEST_NODE) && isSystemWide(path));
  if (usable) return { source: "host", ...usable };
  const candidates: NodeChoice[] = [];
  if (client.platform === "linux" && client.arch === arch && client.isSelfContained) {
    candidates.push({ source: "client", version: client.version });
  }
  if (officialNode.sha256[arch]) candidates.push({ source: "official", version: officialNode.version });
  const [best] = candidates;
  if (ownNode && !isOlder(ownNode, best?.version ?? OLDEST_NODE)) return { source: "kept", version: ownNode };
  if (best) return best;
  throw noBuildFor(arch);
}

const installByHand = `Install Node ${OLDEST_NODE} or later on the host, for the whole system, and run the command again.`;
const noBuildFor = (arch: string): CliError => new CliError(`Baton has no Node for ${arch}.`, 1, installByHand);

const archiveName = ({ version }: NodeRelease, arch: string): string => `node-v${version}-linux-${arch}`;

async function download(url: string): Promise<Uint8Array[]> {
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
  if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
    if ((size += chunk.length) > MAX_ARCHIVE_BYTES) throw new Error("it is too large");
    chunks.push(chunk);
  }
  return chunks;
}

/** Nothing of the archive leaves this machine unless it has the pinned checksum. */
export async function installOfficialNode(
  host: Host,
  arch: string,
  env: NodeJS.ProcessEnv,
  release: NodeRelease = officialNode,
): Promise<void> {
  if (!release.sha256[arch]) throw noBuildFor(arch);
  const mirror = (env.NODEJS_ORG_MIRROR || "https://nodejs.org/dist").replace(/\/+$/, "");
  const url = `${mirror}/v${release.version}/${archiveName(release, arch)}.tar.gz`;
  const fix = `Set NODEJS_ORG_MIRROR to a mirror of nodejs.org/dist. Or else: ${installByHand}`;
  const archive = await download(url).catch((error: Error) => {
    const cause = error.cause instanceof Error ? error.cause.message : error.message;
    throw new CliError(`Cannot download ${url}: ${cause}.`, 1, fix);
  });
  const sha256 = archive.reduce((hash, chunk) => hash.update(chunk), createHash("sha256")).digest("hex");
  if (sha256 !== release.sha256[arch]) {
    throw new CliError(`${url} does not have the checksum of Node's release, so it was not installed.`, 1, fix);
  }
  const report = await host.run("receive_node", [`${archiveName(release, arch)}/bin/node`], archive);
  if (!report.one("runs")) throw new CliError(`Node's official build does not run on ${host.name}.`, 1, installByHand);
}

/** Returns false, having changed nothing, if it does not run there. It may need a newer C library. */
export async function uploadClientNode(host: Host): Promise<boolean> {
  const program = createReadStream(process.execPath).compose<Readable>(createGzip({ level: 1, chunkSize: 2 ** 20 }));
  return (await host.run("receive_node", [], program)).one("runs") !== undefined;
}
