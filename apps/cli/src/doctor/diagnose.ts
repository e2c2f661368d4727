import { ApiError } from "@baton/api/client";
import { clockLead, type Finding, findings } from "@baton/core";
import { VERSION } from "@baton/store";
import { apiUrl, connect, isOnThisMachine } from "../api/connect.ts";
import { asCliError, systemCodeOf } from "../api/failures.ts";
import { checkDocker, checkThisMachine } from "./this-machine.ts";

const OLDEST_NODE = "20.19";
const { ok, problem, warning } = findings;

function checkNode(version: string): Finding {
  return version.localeCompare(OLDEST_NODE, "en", { numeric: true }) >= 0
    ? ok("Versions", `Baton ${VERSION}, on Node ${version}.`)
    : problem("Versions", `Node ${version} is too old.`, `Install Node ${OLDEST_NODE} or later.`);
}

async function askServer(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  const before = Date.now();
  const { version, time, findings: found } = await connect(env).checkup();
  const clock = findings.clock("The API", "this machine", clockLead(Date.parse(time), before, Date.now()));
  const skew = warning("Versions", `The API runs Baton ${version}.`, "Upgrade the older one, and restart the server.");
  // With no node to ask, the likely cause is this machine's engine.
  const lacksEngine = !found.some(({ subject, level }) => subject === "Docker" && level === "ok");
  return [
    ...(version === VERSION ? [] : [skew]),
    ok("API", `It answers at ${apiUrl(env)}.`),
    ...found,
    clock,
    ...(lacksEngine && isOnThisMachine(apiUrl(env)) ? await checkDocker(env) : []),
  ];
}

/** Asks a running Baton, whose settings and rights may differ from this shell's. With none, checks this machine. */
async function checkBaton(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  try {
    return await askServer(env);
  } catch (error) {
    const failure = asCliError(error, env);
    if (!failure) throw error;
    const isOff = systemCodeOf(error) === "ECONNREFUSED" && isOnThisMachine(apiUrl(env));
    const isBaton = error instanceof ApiError && error.problem.code !== "not-baton";
    const api = isOff
      ? warning("API", `Nothing listens at ${apiUrl(env)}.`, "Start Baton with: baton serve")
      : findings.failure("API", failure, isBaton ? "Check BATON_TOKEN, and the API's log." : "Check BATON_URL.");
    return [api, ...(!isBaton && isOnThisMachine(apiUrl(env)) ? await checkThisMachine(env) : [])];
  }
}

export async function diagnose(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  const all = [checkNode(process.versions.node), ...(await checkBaton(env))];
  const subjects = all.map(({ subject }) => subject);
  return all.toSorted((a, b) => subjects.indexOf(a.subject) - subjects.indexOf(b.subject));
}
