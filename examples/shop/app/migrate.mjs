// Applies the new files in migrations/ and sets the app's password, all in one transaction.
import { readdirSync, readFileSync } from "node:fs";
import { connect, secret } from "./database.mjs";

const database = await connect("postgres", secret("db_admin_password"));
await database.query("BEGIN");
await database.query("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)");
for (const name of readdirSync("migrations").toSorted()) {
  const { rowCount } = await database.query("INSERT INTO migrations VALUES ($1) ON CONFLICT DO NOTHING", [name]);
  if (rowCount === 0) continue;
  console.log(`Applying ${name}`);
  await database.query(readFileSync(`migrations/${name}`, "utf8")).catch((error) => {
    console.error(`${name} failed: ${error.message}`);
    process.exit(1);
  });
}
await database.query(`ALTER ROLE shop PASSWORD ${database.escapeLiteral(secret("db_password"))}`);
await database.query("COMMIT");
await database.end();
console.log("The database is up to date");
