import type { ServiceSpec } from "@baton/core";

/** What the user's files allow a service. Where they differ, the most lenient counts. */
export class Terms {
  parallelism = 0;
  mayOverlap = false;
  mayReplaceLost = false;
  mayFinish = false;
  drainTimeoutMs = Infinity;
  monitorMs = Infinity;
  spec!: ServiceSpec;

  add(spec: ServiceSpec): void {
    const { template, restart, job } = spec;
    for (const { parallelism, order, monitorMs } of [spec.update, spec.rollback ?? spec.update]) {
      this.parallelism = Math.max(this.parallelism, parallelism === 0 ? Infinity : parallelism);
      this.mayOverlap ||= order === "start-first" && !job && template.hostPorts.length === 0;
      this.monitorMs = Math.min(this.monitorMs, monitorMs);
    }
    this.mayReplaceLost ||= spec.onNodeLoss === "replace" && template.mounts.length === 0;
    this.mayFinish ||= job || restart.condition !== "any" || Boolean(restart.maxAttempts);
    this.drainTimeoutMs = Math.min(this.drainTimeoutMs, spec.drainTimeoutMs);
    this.spec = spec;
  }

  get runsOnce(): boolean {
    return this.spec.job || this.spec.restart.condition === "none";
  }
}
