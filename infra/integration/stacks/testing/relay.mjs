// Calls other services by name. /lookup/NAME lists a name's addresses. /call/NAME passes on the answer of a fresh
// connection, and /kept/NAME that of a kept one, to an address that is resolved once. A path may follow the name.
import { Resolver } from "node:dns/promises";
import { Agent, createServer, get } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

process.on("SIGTERM", () => process.exit(0));

const keptAgent = new Agent({ keepAlive: true });
const resolved = new Map();

// One try, since here a name that Docker does not know gets no answer, where on a real host it gets a refusal.
const resolve = async (name) =>
  isIP(name) ? [name] : new Resolver({ timeout: 5000, tries: 1 }).resolve4(name).catch(() => []);

async function relay(request, response) {
  const { pathname, search, searchParams } = new URL(request.url, "http://relay");
  const [, action, target = "", ...path] = pathname.split("/");
  const [name, port = 80] = target.split(":");
  const fail = ({ code }) => {
    console.log(new Date().toISOString(), name, code);
    if (response.headersSent) response.destroy();
    else response.writeHead(502).end(code);
  };
  await sleep(Number(searchParams.get("after")));
  if (!name) return response.end(JSON.stringify({ version: process.env.VERSION, container: hostname(), bytes: 0 }));
  const isKept = action === "kept";
  const addresses = (isKept && resolved.get(name)) || (await resolve(name));
  if (action === "lookup") return response.end(JSON.stringify(addresses));
  if (addresses.length === 0) return fail({ code: "ENOTFOUND" });
  if (isKept) resolved.set(name, addresses);
  const address = addresses[Math.floor(Math.random() * addresses.length)];
  const limitMs = Number(searchParams.get("limit"));
  const options = { agent: isKept && keptAgent, signal: limitMs ? AbortSignal.timeout(limitMs) : undefined };
  get(`http://${address}:${port}/${path.join("/")}${search}`, options, (answer) =>
    answer.on("error", fail).pipe(response.writeHead(answer.statusCode)),
  ).on("error", fail);
}

createServer({ keepAliveTimeout: 0 }, (request, response) => void relay(request, response)).listen(80);
