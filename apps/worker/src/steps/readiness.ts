import type { SocketAddress } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import type { ProbeResult } from "../context.ts";
import { declaredCheck, oneLine } from "./observe.ts";
import { overTcp } from "./over-tcp.ts";
import type { TaskRun } from "./task-run.ts";

type Probed = Pick<TaskRun, "context" | "engine" | "node" | "task" | "container">;

const passed: ProbeResult = { passed: true, output: "" };

function probeAddressOf({ context, node, task }: Probed, port: number): { target?: SocketAddress; viaProxy: boolean } {
  const { direct, published } = task.endpoints?.[port] ?? {};
  const isLocal = node.host === context.prober.host && direct !== undefined;
  return { target: isLocal ? direct : published, viaProxy: !isLocal || !node.engine.routableContainers };
}

async function probePort(run: Probed, port: number, path?: string): Promise<ProbeResult> {
  const { prober } = run.context;
  const { target, viaProxy } = probeAddressOf(run, port);
  if (!target)
    return {
      passed: false,
      output: `port ${port} cannot be reached. Give the node an address: baton node update --address IP ${run.node.name}`,
    };
  const result = await (path === undefined ? prober.accepts(target, { viaProxy }) : prober.answers(target, path));
  return { ...result, output: `${path === undefined ? "" : `GET ${path} on `}port ${port}: ${result.output}` };
}

async function runCheck(run: Probed, { test, timeoutMs }: { test: string[]; timeoutMs: number }): Promise<ProbeResult> {
  const result = await run.engine.runCheck(run.container, test, timeoutMs);
  return { ...result, output: oneLine(result.output) || "the health check fails and prints nothing" };
}

export interface OngoingCheck {
  probe(): Promise<ProbeResult>;
  everyMs: number;
  /** This many failures in a row end the task. */
  retries: number;
}

/** The check that Baton keeps running on a ready task. An ordinary health check is the engine's to run. */
export function ongoingCheck(run: TaskRun, container: ContainerDetails): OngoingCheck | undefined {
  const { ready, pausable } = run.task.template;
  if (ready) return { probe: () => probePort(run, ready.port, ready.http), everyMs: 2000, retries: 3 };
  const check = pausable ? declaredCheck(run.task, container) : undefined;
  return check && { probe: () => runCheck(run, check), everyMs: check.intervalMs, retries: check.retries };
}

/** Running a command costs far more than connecting, so the health check is skipped while every routed port refuses. */
export async function isTooEarlyForCheck(run: TaskRun, container: ContainerDetails): Promise<boolean> {
  const { ready, routedPorts, healthcheck } = run.task.template;
  if (ready || !container.healthcheck || container.health === "healthy" || healthcheck?.startIntervalMs) return false;
  const refusals = routedPorts.map(async (port) => {
    const { target } = probeAddressOf(run, port);
    return target && (await run.context.prober.accepts(target, { viaProxy: false })).isRefused;
  });
  return routedPorts.length > 0 && (await Promise.all(refusals)).every(Boolean);
}

/** Guarantee 1's check: `x-baton.ready`, else the health check, else open ports, else nothing more than running. */
export async function probeReadiness(run: Probed, container: ContainerDetails): Promise<ProbeResult> {
  const { ready, routedPorts } = run.task.template;
  if (ready) return probePort(run, ready.port, ready.http);
  if (container.health === "healthy") return passed;
  if (container.healthcheck)
    return runCheck(run, { ...container.healthcheck, test: overTcp(container.healthcheck.test) });
  const results = await Promise.all(routedPorts.map((port) => probePort(run, port)));
  return results.find((result) => !result.passed) ?? passed;
}
