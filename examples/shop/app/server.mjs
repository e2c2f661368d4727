import { createServer } from "node:http";
import { connect } from "./database.mjs";

/** nginx goes on using an address for up to 2 s after the name has stopped leading to it. */
const LINGER_MS = 3000;

const database = await connect();

async function answer({ method, url }) {
  const { pathname, searchParams } = new URL(url, "http://shop");
  if (pathname === "/health") return [200, "ok"];
  if (pathname !== "/orders") return [404, "Try /orders"];
  if (method !== "POST") return [200, (await database.query("SELECT * FROM orders ORDER BY id")).rows];
  const item = searchParams.get("item");
  if (!item) return [400, "Name an item: /orders?item=tea"];
  return [201, (await database.query("INSERT INTO orders (item) VALUES ($1) RETURNING *", [item])).rows[0]];
}

async function serve(request, response) {
  const [status, body] = await answer(request).catch((error) => {
    console.error(error);
    return [500, "Something went wrong"];
  });
  response.writeHead(status, { "content-type": "application/json" }).end(`${JSON.stringify(body)}\n`);
}

const server = createServer((request, response) => void serve(request, response)).listen(3000);
process.on("SIGTERM", () => setTimeout(() => server.close(() => process.exit(0)), LINGER_MS));
