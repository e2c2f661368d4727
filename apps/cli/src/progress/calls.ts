import type { CallLink, ServiceCalls } from "@baton/api/client";
import { plural } from "@baton/core/words";

const rounded = (value: number): number => Number(value.toPrecision(3));

function figuresOf({ requests, perSecond, errors, latencyMs }: CallLink): string {
  const latency = latencyMs ? `, p50 ${rounded(latencyMs.p50)} ms, p95 ${rounded(latencyMs.p95)} ms` : "";
  return `${requests} (${rounded(perSecond)}/s), ${plural(errors, "error")}${latency}`;
}

function howCalled({ vip, measured }: ServiceCalls): string {
  if (measured) return "It has a virtual IP: calls to it are balanced, held and drained.";
  if (vip)
    return "It has a virtual IP that no edge serves: calls to it are not held, drained or measured. See: baton doctor";
  return "It is called directly: calls to it are not held, drained or measured.";
}

export function describeCalls(service: string, calls: ServiceCalls): string[] {
  const { links, outside, seconds } = calls;
  const line = (direction: string, other: string | undefined, link: CallLink): string =>
    `  ${direction} ${other ?? "other stacks"}: ${link.requests + link.errors > 0 ? figuresOf(link) : "connected, with no new call"}`;
  const lines = [
    ...(outside?.requests ? [line("from", "outside", outside)] : []),
    ...links.filter(({ callee }) => callee === service).map((link) => line("from", link.caller, link)),
    ...links.filter(({ callee }) => callee !== service).map((link) => line("to", link.callee, link)),
  ];
  return [howCalled(calls), ...(lines.length > 0 ? [`Calls in the last ${seconds / 60} min:`, ...lines] : [])];
}
