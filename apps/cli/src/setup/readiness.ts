import { setTimeout as sleep } from "node:timers/promises";
import type { Finding } from "@baton/core";
import { connect, routeToApi } from "../api/connect.ts";
import { nodeFetch } from "../api/transport.ts";
import { CliError } from "../cli-error.ts";
import { diagnose } from "../doctor/diagnose.ts";
import type { Host } from "./remote-host.ts";

const START_TIMEOUT_MS = 180_000;
const SETTLE_TIMEOUT_MS = 60_000;
/** How long the units must run without a crash. For this long a node still reads as ready after its worker has died. */
const MONITOR_MS = 6000;
const POLL_MS = 500;
const CRASH_LOOP = 5;

/**
 * Waits until `isReady`, with no recent crash. `since` is when the units were started, in seconds on the host's clock.
 * If a unit gives up, keeps crashing or takes too long, the error has the end of the units' logs.
 */
export async function awaitUnits(
  host: Host,
  units: string[],
  since: string,
  isReady: () => Promise<boolean>,
): Promise<void> {
  const began = Date.now();
  let knownCrashes = 0;
  for (;;) {
    await sleep(MONITOR_MS);
    const isUp = await isReady().catch(() => false);
    const report = await host.run("unit_states", [since, ...units]);
    const crashes = report.all("crashes").reduce((sum, count) => sum + Number(count), 0);
    if (isUp && crashes === knownCrashes && !report.one("failed")) return;
    knownCrashes = crashes;
    if (report.one("failed") || crashes >= CRASH_LOOP || Date.now() - began > START_TIMEOUT_MS) {
      throw new CliError(`Baton did not get ready on ${host.name}. Its log ends:\n${report.file("log").trimEnd()}`, 1);
    }
  }
}

/** Whether the API at `url` accepts deploys. */
export async function isApiReady(url: string): Promise<boolean> {
  // That route needs no token, and this one keeps the CLI from looking for the real one.
  const route = await routeToApi({ BATON_URL: url, BATON_TOKEN: "none" });
  const init = { method: "GET", headers: {}, signal: AbortSignal.timeout(10_000) };
  const answer = await nodeFetch("http://localhost/readyz", init, route);
  await answer.arrayBuffer();
  return answer.status === 200;
}

export async function isNodeReady(env: NodeJS.ProcessEnv, address: string): Promise<boolean> {
  return (await connect(env).nodes()).some((node) => node.address === address && node.state === "ready");
}

/** Whether a process that has only just started would explain it. */
const mayPass = ({ level, subject }: Finding): boolean =>
  subject === "Ports" ? level !== "ok" : level === "problem" && subject !== "Stacks";

/** What `doctor` finds, once the node and the edge have had time to report. */
export async function settledFindings(env: NodeJS.ProcessEnv): Promise<Finding[]> {
  for (const deadline = Date.now() + SETTLE_TIMEOUT_MS; ; await sleep(POLL_MS)) {
    const findings = await diagnose(env);
    if (!findings.some(mayPass) || Date.now() > deadline) return findings;
  }
}
