import { parseListen } from "@baton/api/settings";
import { CliError } from "../cli-error.ts";
import { bracketed } from "../ssh/address.ts";
import type { Report } from "./remote-host.ts";
import { parseSettings, type Settings } from "./settings-file.ts";

/** What `probe` found on a host. */
export interface HostFacts {
  /** As in /etc/os-release: `debian` and `12`. */
  os: string;
  osVersion: string;
  /** As Node names it: `x64` or `arm64`. */
  arch: string;
  hasSystemd: boolean;
  hasAppArmor: boolean;
  freeBytes: number;
  /** Those that it has, of the programs that Baton needs. */
  programs: string[];
  /** The packages of an earlier run that did not finish installing them. */
  unfinishedPackages: string[];
  /** Set if an engine's socket is there. */
  docker?: { group: string; version?: string; containers: number };
  nodes: { version: string; path: string }[];
  /** The version of the Node that an earlier run uploaded. */
  ownNode?: string;
  /** The version of the installed Baton. */
  version?: string;
  /** The ids of the uploaded builds, and of the one that is in use. */
  builds: string[];
  currentBuild?: string;
  /** Baton's units that are enabled or running. */
  units: string[];
  addresses: string[];
  listeningPorts: number[];
  settingsFile: string;
  settings: Settings;
  /** Those of the Redis gateway. */
  redisSettings: Settings;
}

const arches: Record<string, string> = { x86_64: "x64", aarch64: "arm64" };
const words = (text = ""): string[] => text.split(/\s+/).filter(Boolean);

export function readFacts(report: Report): HostFacts {
  const machine = report.one("machine") ?? "unknown";
  const group = report.one("docker-group");
  return {
    os: report.one("os") ?? report.one("kernel") ?? "unknown",
    osVersion: report.one("os-version") ?? "",
    arch: arches[machine] ?? machine,
    hasSystemd: report.one("systemd") !== undefined,
    hasAppArmor: report.one("apparmor") !== undefined,
    freeBytes: Number(report.one("free-kb") ?? Infinity) * 1024,
    programs: report.all("program"),
    unfinishedPackages: words(report.one("unfinished")),
    docker: group
      ? { group, version: report.one("docker-version"), containers: Number(report.one("containers")) }
      : undefined,
    nodes: report.all("node").flatMap((line) => {
      const [, version, path] = /^v(\S+) (.+)$/.exec(line) ?? [];
      return version && path ? [{ version, path }] : [];
    }),
    ownNode: report.one("own-node")?.slice(1),
    version: report.one("version"),
    builds: report.all("build"),
    currentBuild: report.one("current"),
    units: report.all("unit"),
    addresses: words(report.one("addresses")),
    listeningPorts: words(report.one("ports")).map((hex) => parseInt(hex, 16)),
    settingsFile: report.file("settings"),
    settings: parseSettings(report.file("settings")),
    redisSettings: parseSettings(report.file("redis-settings")),
  };
}

export const isOlder = (version: string, than: string): boolean =>
  version.localeCompare(than, "en", { numeric: true }) < 0;

export const dataFolderOf = ({ settings }: HostFacts): string => settings.BATON_DATA_DIR || "/var/lib/baton";

/** Where the API listens, as the host sees it. */
export function apiOf({ settings }: HostFacts): URL {
  const scheme = settings.BATON_API_TLS_CERT ? "https" : "http";
  try {
    const { host, port } = parseListen(settings.BATON_LISTEN || "127.0.0.1:7700");
    return new URL(`${scheme}://${host === "0.0.0.0" ? "127.0.0.1" : bracketed(host === "::" ? "::1" : host)}:${port}`);
  } catch (error) {
    throw new CliError(`In the host's /etc/baton/baton.env, ${(error as Error).message}`, 1);
  }
}
