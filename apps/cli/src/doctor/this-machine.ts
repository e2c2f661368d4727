// Whether `baton serve` could run here, with this environment. Nothing is made or changed.
import { once } from "node:events";
import { accessSync, constants, existsSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { DEFAULT_LISTEN, parseListen } from "@baton/api/settings";
import { clockLead, type Finding, findings } from "@baton/core";
import { type Engine, type EngineTools, localCredentials, localEndpoint, openEngine } from "@baton/engine";
import { checkDisk, checkRedisAt, judgeRedisVersion } from "@baton/store";
import { systemReason } from "@baton/store/system-errors";
import { dataDir } from "../data-dir.ts";
import { findProgram, versionOf } from "../serve/redis-program.ts";

const { ok, problem, warning } = findings;

export async function checkDocker(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  let engine: (Engine & EngineTools) | undefined;
  try {
    const endpoint = localEndpoint(env);
    engine = openEngine(endpoint, localCredentials(env));
    const { version, os } = await engine.facts();
    if (os !== "linux") return [problem("Docker", `It runs ${os} containers.`, "Switch it to Linux containers.")];
    const before = Date.now();
    const lead = clockLead(await engine.time(), before, Date.now());
    return [ok("Docker", `Version ${version}, at ${endpoint}.`), findings.clock("Docker", "this machine", lead)];
  } catch (error) {
    return [findings.failure("Docker", error as Error, "Install and start Docker, or set DOCKER_HOST.")];
  } finally {
    engine?.close();
  }
}

async function checkRedis(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  if (env.BATON_REDIS_URL) return checkRedisAt(env.BATON_REDIS_URL);
  const program = findProgram(env);
  if (!program) {
    const fix = "Install it (sudo apt-get install redis-server, or brew install redis), or set BATON_REDIS_URL.";
    return [warning("Redis", "redis-server is not installed, so Baton would pull and run its image.", fix)];
  }
  return [judgeRedisVersion((await versionOf(program)) ?? "0")];
}

function checkDataFolder(env: NodeJS.ProcessEnv): Finding {
  const folder = dataDir(env);
  let existing = folder;
  while (!existsSync(existing)) existing = dirname(existing);
  try {
    accessSync(`${existing}/`, constants.W_OK);
    return checkDisk(existing) ?? ok("Data", `${folder} can be written.`);
  } catch {
    return problem("Data", `${folder} cannot be written.`, "Set BATON_DATA_DIR to a folder of your own.");
  }
}

async function checkPort(
  variable: string,
  port: number,
  host: string | undefined,
  report: typeof problem,
): Promise<Finding> {
  const server = createServer();
  try {
    await once(server.listen(port, host), "listening");
    await new Promise((closed) => server.close(closed));
    return ok("Ports", `${port} is free.`);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const [message, fix] =
      code === "EADDRINUSE"
        ? [`${port} is taken.`, "Stop what has it (sudo ss -ltnp shows it), or set"]
        : code === "EACCES"
          ? [`This user may not open ${port}.`, "Run Baton by its systemd unit, which may, or set"]
          : [`${variable} cannot be listened on (${systemReason(code)}).`, "Correct"];
    return report("Ports", message, `${fix} ${variable}.`);
  }
}

/** Only routes need the shared ports, so trouble with those is a warning. */
async function checkPorts(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  const { host, port } = parseListen(env.BATON_LISTEN || DEFAULT_LISTEN);
  return [
    await checkPort("BATON_LISTEN", port, host, problem),
    await checkPort("BATON_HTTP_PORT", Number(env.BATON_HTTP_PORT || 80), undefined, warning),
    await checkPort("BATON_HTTPS_PORT", Number(env.BATON_HTTPS_PORT || 443), undefined, warning),
  ];
}

export async function checkThisMachine(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  const badSetting =
    (subject: string) =>
    (error: Error): Finding[] => [findings.failure(subject, error, "Correct that setting.")];
  const parts = await Promise.all([
    checkDocker(env),
    checkRedis(env).catch(badSetting("Redis")),
    checkPorts(env).catch(badSetting("Ports")),
  ]);
  return [...parts.flat(), checkDataFolder(env)];
}
