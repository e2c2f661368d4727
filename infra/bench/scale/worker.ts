import type { StoreSettings } from "@baton/store";
import { startWorker } from "@baton/worker";
import { pino } from "pino";

process.on("disconnect", () => process.exit());
const store = JSON.parse(process.argv[2]!) as StoreSettings;
// The stand-in engines have no logs to keep.
await startWorker({ store, env: { BATON_LOG_MAX_SIZE: "0" }, log: pino({ level: "warn" }), localNode: false });
