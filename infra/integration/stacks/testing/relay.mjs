// Calls other services by name. /call/NAME passes on the answer of a fresh connection; /lookup/NAME lists its addresses.
import { Resolver } from "node:dns/promises";
import { createServer, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

process.on("SIGTERM", () => process.exit(0));

async function relay(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://relay");
  const [, action, name] = pathname.split("/");
  const fail = ({ code }) => {
    console.log(new Date().toISOString(), name, code);
    response.writeHead(502).end(code);
  };
  await sleep(Number(searchParams.get("after")));
  // One try, since here a name that Docker does not know gets no answer, where on a real host it gets a refusal.
  const addresses = name ? await new Resolver({ timeout: 5000, tries: 1 }).resolve4(name).catch(() => []) : [];
  if (action === "call") {
    if (addresses.length === 0) return fail({ code: "ENOTFOUND" });
    get(`http://${addresses[Math.floor(Math.random() * addresses.length)]}/`, { agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode)),
    ).on("error", fail);
  } else response.end(JSON.stringify(addresses));
}

createServer((request, response) => void relay(request, response)).listen(80);
