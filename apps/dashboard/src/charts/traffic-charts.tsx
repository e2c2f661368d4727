import type { Traffic } from "@baton/api/client";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { amount, duration, plural } from "../format.ts";
import { Chart, type ChartProps } from "./chart.tsx";

function chartsOf({ steps, stepSeconds, replicas, now }: Traffic): ChartProps[] {
  type Step = Traffic["steps"][number];
  const rate = (count: (step: Step) => number): number[] => steps.map((step) => count(step) / stepSeconds);
  const latency = (quantile: "p50" | "p95"): (number | undefined)[] => steps.map((step) => step.latencyMs?.[quantile]);
  // Replica counts are taken at the end of each step, or now for the last step.
  const counts = steps.map((_, index) => replicas.findLast(({ at }) => at <= (steps[index + 1]?.at ?? now)));
  return [
    {
      title: "Requests",
      series: [{ name: "per second", tone: "busy", values: rate(({ requests }) => requests) }],
      format: amount,
    },
    {
      title: "Errors per second",
      series: [
        { name: "failed", tone: "bad", values: rate(({ errors }) => errors) },
        { name: "4xx", tone: "warn", values: rate(({ statuses }) => statuses["4xx"]) },
      ],
      format: amount,
    },
    {
      title: "Latency",
      series: [
        { name: "p50", tone: "calm", values: latency("p50") },
        { name: "p95", tone: "idle", values: latency("p95") },
      ],
      format: duration,
    },
    {
      title: "Replicas",
      series: [
        { name: "ready", tone: "good", values: counts.map((count) => count?.ready) },
        { name: "wanted", tone: "idle", values: counts.map((count) => count?.wanted) },
      ],
      format: amount,
      isStepped: true,
    },
  ];
}

export function TrafficCharts({ traffic }: { traffic: Traffic }): JSX.Element {
  const [cursor, setCursor] = useState<number>();
  const times = traffic.steps.map(({ at }) => at);
  const { requests, errors, latencyMs } = traffic.total;
  return (
    <>
      <div class="charts">
        {chartsOf(traffic).map((chart) => (
          <Chart key={chart.title} {...chart} times={times} cursor={cursor} onCursor={setCursor} />
        ))}
      </div>
      <p class="muted">
        {latencyMs
          ? `${plural(requests, "request")} in this time: ${errors} failed, and 99% were answered within ${duration(latencyMs.p99)}.`
          : "No HTTP request came through the edge in this time."}
      </p>
    </>
  );
}
