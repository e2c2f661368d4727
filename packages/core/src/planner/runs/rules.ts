import { hasIngress, type ServiceSpec } from "../../model/spec.ts";

/** Why a service cannot have its schedule. The message continues a sentence that begins with the key. */
export function scheduleProblem(services: Record<string, ServiceSpec>, name: string): string | undefined {
  const spec = services[name]!;
  if (!spec.schedule) return undefined;
  if (spec.mode === "global") return "runs one task at each time, so the service cannot be global";
  if ((spec.replicas ?? 1) > 1) return "runs one task at each time, so replicas must be 1, or 0 to switch it off";
  if (hasIngress(spec) || spec.template.hostPorts.length > 0)
    return "starts tasks that take no traffic. Remove the service's ports and routes";
  const isAwaited = Object.values(services).some(({ dependsOn }) => dependsOn[name] === "completed");
  return isAwaited ? "keeps the service from running at deploy, so no other can wait for it to complete" : undefined;
}
