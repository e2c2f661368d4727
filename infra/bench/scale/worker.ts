import type { StoreSettings } from "@baton/store";
import { startWorker } from "@baton/worker";
import { pino } from "pino";

process.on("disconnect", () => process.exit());
const store = JSON.parse(process.argv[2]!) as StoreSettings;
await startWorker({ store, env: {}, log: pino({ level: "warn" }), localNode: false });
