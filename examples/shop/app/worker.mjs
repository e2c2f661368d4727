import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "./database.mjs";

let stopping = false;
process.on("SIGTERM", () => (stopping = true));

const database = await connect();
for (;;) {
  const { rowCount } = await database.query("UPDATE orders SET shipped = true WHERE NOT shipped");
  if (rowCount > 0) console.log(`Shipped ${rowCount}`);
  if (stopping) break;
  await sleep(500);
}
await database.end();
