import { runOutcomes, type Service } from "@baton/core";
import { services, type Store } from "@baton/store";
import { counter, gauge, type Sample } from "./exposition.ts";

const seconds = (ms: number | undefined): number | undefined => ms && ms / 1000;

/** Runs that were given their own command are left out, so that a console's exit code raises no alert. */
export async function runMetrics(store: Store): Promise<string[]> {
  const all = (await store.documents.list(services)).filter((one) => one.target.spec.schedule ?? one.runHistory);
  const each = (valueOf: (service: Service) => number | undefined, labels = {}): Sample[] =>
    all.flatMap((service): Sample[] => {
      const value = valueOf(service);
      return value === undefined ? [] : [[{ stack: service.stack, service: service.name, ...labels }, value]];
    });
  return [
    counter(
      "baton_runs_total",
      "Runs of a service's own command, by their outcome.",
      runOutcomes.flatMap((outcome) => each(({ runHistory }) => runHistory?.counts[outcome] ?? 0, { outcome })),
    ),
    gauge(
      "baton_run_last_failed",
      "1 if the last run failed or was missed.",
      each(({ runHistory }) => runHistory?.lastResult && Number(runHistory.lastResult.outcome !== "succeeded")),
    ),
    gauge(
      "baton_run_last_duration_seconds",
      "How long the last run took.",
      each(({ runHistory }) => seconds(runHistory?.lastResult?.durationMs)),
    ),
    gauge(
      "baton_run_last_success_timestamp_seconds",
      "When a run last succeeded.",
      each(({ runHistory }) => seconds(runHistory?.lastSuccessAt)),
    ),
    gauge(
      "baton_run_next_timestamp_seconds",
      "When the next scheduled run is due.",
      each(({ schedule }) => seconds(schedule?.next)),
    ),
  ];
}
