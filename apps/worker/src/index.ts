import { setTimeout as sleep } from "node:timers/promises";
import { CONTROL_QUEUE, Store, type StoreSettings } from "@baton/store";
import type { Logger } from "pino";
import { Dispatcher } from "./dispatcher.ts";
import { Loop } from "./loop.ts";
import { alertOnCertificates, CERTIFICATES_EVERY_MS } from "./reconcilers/certificates.ts";
import { runControlItem } from "./reconcilers/index.ts";
import { LogArchive } from "./logs/log-archive.ts";
import { Fleet } from "./nodes/fleet.ts";
import { registerLocalNode } from "./nodes/local-node.ts";
import { readSettings } from "./settings.ts";
import { ErrorLog } from "./error-log.ts";

const PLANS_AT_ONCE = 8;
/** Any step can safely be interrupted, so a stop waits only briefly for those under way. */
const STOP_TIMEOUT_MS = 3000;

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
  const errors = new ErrorLog(log);
  const dispatcher = new Dispatcher(store, errors);
  const logs = new LogArchive({
    store,
    dataDir: storeSettings.dataDir,
    limits: settings.logLimits,
    report: (error) => errors.report(error),
  });
  const fleet = new Fleet({
    logs,
    store,
    dispatcher,
    errors,
    log,
    dataDir: storeSettings.dataDir,
    addressPool: settings.addressPool,
    notifies: settings.webhook !== undefined,
    registerLocalNode: localNode ? () => registerLocalNode(store, settings, env) : undefined,
  });
  const webhook = settings.webhook && { ...settings.webhook, log };
  const planner = dispatcher.consume(CONTROL_QUEUE, PLANS_AT_ONCE, (item) => runControlItem(store, item, webhook));

  const certificates =
    webhook &&
    new Loop(
      CERTIFICATES_EVERY_MS,
      () => alertOnCertificates(store),
      (error) => errors.report(error),
    );
  store.connection.onReady(() => certificates?.soon());

  const finish = async (): Promise<void> => {
    await certificates?.stop();
    await fleet.retire();
    await planner.close();
    await dispatcher.stop();
    await logs.close();
  };
  const stop = async (): Promise<void> => {
    await Promise.race([finish(), sleep(STOP_TIMEOUT_MS, undefined, { ref: false })]);
    fleet.close();
    store.close();
  };
  return Promise.resolve({ stop });
}
