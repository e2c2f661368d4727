// What setup will do on a host, decided from its facts before anything is changed.
import { CliError } from "../cli-error.ts";
import { apiOf, type HostFacts, isOlder } from "./facts.ts";
import { chooseNode, type ClientNode, type NodeChoice } from "./node-runtime.ts";

const SUPPORTED = ["debian 12", "debian 13", "ubuntu 22.04", "ubuntu 24.04"];
const OLDEST_DOCKER = "20.10";
const MIB = 2 ** 20;
const JOINED_UNITS = ["baton@worker", "baton@edge"];

export interface Request {
  /** As the user wrote it. */
  host: string;
  build: { id: string; version: string };
  client: ClientNode;
  /** The host's private address, if it is to join a cluster. */
  joinAt?: string;
  allowDowngrade?: boolean;
}

export interface Plan {
  packages: string[];
  node: NodeChoice;
  needsUpload: boolean;
  /** To start, or to move to the new build. */
  units: string[];
  hasApi: boolean;
  warnings: string[];
}

/** Any sign of an engine counts, since the distribution's package would replace another maker's. */
const hasEngine = ({ docker, programs }: HostFacts): boolean => docker !== undefined || programs.includes("dockerd");

function missingPackages(facts: HostFacts, needsRedis: boolean): string[] {
  const lacks = (...programs: string[]): boolean => !programs.some((name) => facts.programs.includes(name));
  const needsEngine = !hasEngine(facts);
  // From Debian 13 on, docker.io only recommends the docker command. Testing and unstable have no version.
  const hasCliPackage = facts.os === "debian" && !isOlder(facts.osVersion || "99", "13");
  const needed = {
    "docker.io": needsEngine,
    "docker-cli": needsEngine && hasCliPackage && lacks("docker"),
    // Docker starts no container on a kernel with AppArmor unless it can load a profile.
    apparmor: needsEngine && facts.hasAppArmor && lacks("apparmor_parser"),
    "ca-certificates": needsEngine && lacks("update-ca-certificates"),
    "redis-server": needsRedis && lacks("redis-server", "valkey-server"),
    nftables: lacks("nft"),
    iptables: lacks("iptables"),
    iproute2: lacks("ip"),
    "openssh-client": lacks("ssh"),
    // It copies volumes.
    python3: lacks("python3"),
  };
  const missing = Object.entries(needed).flatMap(([name, isNeeded]) => (isNeeded ? [name] : []));
  return [...new Set([...missing, ...facts.unfinishedPackages])];
}

/** A host keeps the roles that it has, also if they were set up by hand. */
function unitsFor({ units }: HostFacts, { host, joinAt }: Request): string[] {
  if (joinAt === undefined) return units.length > 0 ? units : ["baton"];
  if (!units.includes("baton")) return [...new Set([...JOINED_UNITS, ...units])];
  throw new CliError(
    `${host} runs a Baton of its own, so it cannot join another.`,
    2,
    "To upgrade it, leave out --join.",
  );
}

function checkDocker({ docker }: HostFacts, host: string): void {
  if (docker?.version && isOlder(docker.version, OLDEST_DOCKER)) {
    throw new CliError(`${host} has Docker ${docker.version}.`, 1, `Upgrade it to ${OLDEST_DOCKER} or later.`);
  }
  if (docker && docker.group !== "docker") {
    const fix = "Baton gets in through the group docker: run groupadd --system docker there, and restart Docker.";
    throw new CliError(`Docker's socket on ${host} belongs to the group ${docker.group}.`, 1, fix);
  }
}

/** Refuses a port that the API needs, and returns warnings for those that only routes need. */
function checkPorts(facts: HostFacts, host: string, hasApi: boolean): string[] {
  const { units, listeningPorts, settings } = facts;
  if (units.length > 0) return [];
  const api = Number(apiOf(facts).port);
  if (hasApi && listeningPorts.includes(api)) {
    const fix =
      "If that is a Baton which was started by hand, stop it. Otherwise set BATON_LISTEN in /etc/baton/baton.env.";
    throw new CliError(`Another program on ${host} has the API's port, ${api}.`, 1, fix);
  }
  return [Number(settings.BATON_HTTP_PORT || 80), Number(settings.BATON_HTTPS_PORT || 443)]
    .filter((port) => listeningPorts.includes(port))
    .map((port) => `Another program on ${host} has the port ${port}, which routes by host name need.`);
}

function checkRoom({ freeBytes }: HostFacts, host: string, { packages, node, needsUpload }: Plan): void {
  const uploadsNode = node.source === "client" || node.source === "official";
  const mib = (packages.includes("docker.io") ? 600 : 0) + (uploadsNode ? 150 : 0) + (needsUpload ? 100 : 0);
  if (freeBytes >= mib * MIB) return;
  throw new CliError(
    `${host} has ${Math.floor(freeBytes / MIB)} MiB free, and setup needs ${mib}.`,
    1,
    "Free some space.",
  );
}

export function planSetup(facts: HostFacts, request: Request): Plan {
  const { host, build, joinAt } = request;
  const system = `${facts.os} ${facts.osVersion}`.trim();
  if (!facts.hasSystemd) {
    throw new CliError(
      `${host} (${system}) is not Linux with systemd.`,
      1,
      "Use Debian 12 or 13, or Ubuntu 22.04 or 24.04.",
    );
  }
  if (facts.version && isOlder(build.version, facts.version) && !request.allowDowngrade) {
    const fix = "Upgrade this one, or go back with --allow-downgrade.";
    throw new CliError(`${host} has Baton ${facts.version}, which is newer than this ${build.version}.`, 1, fix);
  }
  if (joinAt !== undefined && facts.addresses.length > 0 && !facts.addresses.includes(joinAt)) {
    throw new CliError(`${host} does not have the address ${joinAt}.`, 2, `It has: ${facts.addresses.join(", ")}.`);
  }
  checkDocker(facts, host);
  const units = unitsFor(facts, request);
  const hasApi = units.includes("baton") || units.includes("baton@api");
  const packages = missingPackages(facts, units.includes("baton") && !facts.settings.BATON_REDIS_URL);
  if (packages.length > 0 && !facts.programs.includes("apt-get")) {
    const fix = `Install what Debian calls ${packages.join(", ")}, and run the command again.`;
    throw new CliError(`${host} (${system}) lacks some programs, and has no apt-get.`, 1, fix);
  }
  const warnings = checkPorts(facts, host, hasApi);
  if (!SUPPORTED.includes(system))
    warnings.push(`Setup is made for Debian 12 and 13 and Ubuntu 22.04 and 24.04, not ${system}.`);
  const node = chooseNode(facts, request.client);
  const plan = { packages, node, needsUpload: !facts.builds.includes(build.id), units, hasApi, warnings };
  checkRoom(facts, host, plan);
  return plan;
}
