// Inserts a row into PostgreSQL for each request, and answers with its id as the test app's `version`.
// /rows lists the ids. /wait does not answer while the file /gate/closed exists, and so keeps a drain going.
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const pool = new pg.Pool({ host: "db", user: "postgres", password: "sesame" });
await pool.query("CREATE TABLE IF NOT EXISTS ledger (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), padding text)");

async function answer(request, response) {
  const bytes = (await text(request)).length;
  if (request.url === "/rows") return (await pool.query("SELECT id FROM ledger")).rows.map(({ id }) => id);
  if (request.url === "/wait") {
    response.flushHeaders();
    while (existsSync("/gate/closed")) await sleep(50);
  }
  const { rows } = await pool.query("INSERT INTO ledger (padding) VALUES (repeat('x', 500)) RETURNING id");
  return { version: rows[0].id, bytes };
}

const server = createServer((request, response) => {
  answer(request, response).then(
    (result) => response.end(JSON.stringify(result)),
    () => response.destroy(),
  );
});
server.keepAliveTimeout = 0;
server.listen(80);
process.on("SIGTERM", () => process.exit());
