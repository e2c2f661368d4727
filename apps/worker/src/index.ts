import { setTimeout as sleep } from "node:timers/promises";
import { CONTROL_QUEUE, Store, type StoreSettings } from "@baton/store";
import type { Logger } from "pino";
import { Dispatcher } from "./dispatcher.ts";
import { attendControlJob } from "./jobs/index.ts";
import { Fleet } from "./nodes/fleet.ts";
import { registerLocalNode } from "./nodes/local-node.ts";
import { readSettings } from "./settings.ts";
import { Troubles } from "./troubles.ts";

const PLANS_AT_ONCE = 8;
/** Any step may be cut short, so finishing them is only a courtesy. */
const STOP_PATIENCE_MS = 3000;

export interface WorkerOptions {
  store: StoreSettings;
  env: NodeJS.ProcessEnv;
  log: Logger;
  localNode: boolean;
}

export function startWorker({
  store: storeSettings,
  env,
  log,
  localNode,
}: WorkerOptions): Promise<{ stop(): Promise<void> }> {
  const settings = readSettings(env);
  const store = new Store(storeSettings, log);
  const troubles = new Troubles(log);
  const dispatcher = new Dispatcher(store, troubles);
  const fleet = new Fleet({
    store,
    dispatcher,
    troubles,
    log,
    dataDir: storeSettings.dataDir,
    addressPool: settings.addressPool,
    registerLocalNode: localNode ? () => registerLocalNode(store, settings, env) : undefined,
  });
  const webhook = settings.webhook && { ...settings.webhook, log };
  const planner = dispatcher.consume(CONTROL_QUEUE, PLANS_AT_ONCE, (job) => attendControlJob(store, job, webhook));

  const finish = async (): Promise<void> => {
    await fleet.retire();
    await planner.close();
    await dispatcher.stop();
  };
  const stop = async (): Promise<void> => {
    await Promise.race([finish(), sleep(STOP_PATIENCE_MS, undefined, { ref: false })]);
    fleet.close();
    store.close();
  };
  return Promise.resolve({ stop });
}
