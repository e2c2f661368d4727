import { readFileSync } from "node:fs";
import pg from "pg";

export const secret = (name) => readFileSync(`/run/secrets/${name}`, "utf8").trim();

/** One connection for the life of the process, which outlasts a change of the password. */
export async function connect(user = "shop", password = secret("db_password")) {
  const client = new pg.Client({ host: "db", database: "postgres", user, password });
  // Baton starts a new task, and that connects again.
  client.on("error", (error) => {
    console.error(`Lost the database: ${error.message}`);
    process.exit(1);
  });
  await client.connect();
  return client;
}
