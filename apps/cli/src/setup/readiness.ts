import { setTimeout as sleep } from "node:timers/promises";
import { connect, routeToApi } from "../api/connect.ts";
import { nodeFetch } from "../api/transport.ts";
import { CliError } from "../cli-error.ts";
import type { Host } from "./remote-host.ts";

const START_TIMEOUT_MS = 180_000;
const SETTLE_TIMEOUT_MS = 60_000;
const LOOK_AT_UNITS_MS = 10_000;
const POLL_MS = 500;
/** A unit that systemd has restarted this often while setup waited is in a crash loop. */
const CRASHES = 5;

/** Waits until `isReady`. If a unit gives up or the time runs out, the error has the end of the units' logs. */
export async function awaitUnits(host: Host, units: string[], isReady: () => Promise<boolean>): Promise<void> {
  const began = Date.now();
  let firstRestarts: number | undefined;
  for (let lookedAt = began; !(await isReady().catch(() => false)); await sleep(POLL_MS)) {
    if (Date.now() - lookedAt < LOOK_AT_UNITS_MS) continue;
    lookedAt = Date.now();
    const report = await host.run("unit_states", units);
    const restarts = report.all("restarts").reduce((sum, count) => sum + Number(count), 0);
    firstRestarts ??= restarts;
    if (!report.one("failed") && restarts - firstRestarts < CRASHES && lookedAt - began < START_TIMEOUT_MS) continue;
    throw new CliError(`Baton did not get ready on ${host.name}. Its log ends:\n${report.file("log").trimEnd()}`, 1);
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

/** The node and the edge report a moment after the API is ready. What is still wrong later is for `doctor` to show. */
export async function awaitSettled(env: NodeJS.ProcessEnv): Promise<void> {
  const isSettled = async (): Promise<boolean> =>
    (await connect(env).checkup()).findings.every(
      ({ level, subject }) =>
        level === "ok" ||
        !["Redis", "Workers", "Docker", "Ports"].includes(subject) ||
        (level === "warning" && subject !== "Ports"),
    );
  const deadline = Date.now() + SETTLE_TIMEOUT_MS;
  while (Date.now() < deadline && !(await isSettled().catch(() => false))) await sleep(POLL_MS);
}
