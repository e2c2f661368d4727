import type { ContainerDetails } from "@baton/engine";
import type { ProbeResult } from "../context.ts";
import { oneLine } from "./observe.ts";
import type { TaskRun } from "./task-run.ts";

const passed: ProbeResult = { passed: true, output: "" };

export async function probePort(
  { context: { prober }, node, task }: TaskRun,
  port: number,
  path?: string,
): Promise<ProbeResult> {
  const { direct, published } = task.endpoints?.[port] ?? {};
  const isLocal = node.host === prober.host && direct !== undefined;
  const target = isLocal ? direct : published;
  if (!target)
    return {
      passed: false,
      output: `port ${port} cannot be reached. Give the node an address: baton node update --address IP ${node.name}`,
    };
  const viaProxy = !isLocal || !node.engine.routableContainers;
  const result = await (path === undefined ? prober.accepts(target, { viaProxy }) : prober.answers(target, path));
  return { ...result, output: `${path === undefined ? "" : `GET ${path} on `}port ${port}: ${result.output}` };
}

/** Guarantee 1's check: `x-baton.ready`, else the health check, else open ports, else nothing more than running. */
export async function probeReadiness(run: TaskRun, container: ContainerDetails): Promise<ProbeResult> {
  const { ready, routedPorts } = run.task.template;
  if (ready) return probePort(run, ready.port, ready.http);
  if (container.healthcheck) {
    if (container.health === "healthy") return passed;
    const result = await run.engine.runCheck(container.id, container.healthcheck.test, container.healthcheck.timeoutMs);
    return { ...result, output: oneLine(result.output) || "the health check fails and prints nothing" };
  }
  const results = await Promise.all(routedPorts.map((port) => probePort(run, port)));
  return results.find((result) => !result.passed) ?? passed;
}
