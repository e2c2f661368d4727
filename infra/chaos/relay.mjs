// The first hop of the two-hop stack. It passes each request on to the service `app`, and never retries.
// The statuses and the life of its connections are those of record.ts.
import { Agent, createServer, request } from "node:http";

const { CUT, UNRESOLVED, KEPT_MS } = process.env;
let agent = new Agent({ keepAlive: true });
setInterval(() => {
  const old = agent;
  agent = new Agent({ keepAlive: true });
  old.maxFreeSockets = 0;
  for (const socket of Object.values(old.freeSockets).flat()) socket.destroy();
}, Number(KEPT_MS));

const server = createServer((incoming, outgoing) => {
  const { method, url: path } = incoming;
  if (path === "/health") return void outgoing.end();
  const call = request({ host: "app", method, path, agent: method === "GET" && agent }, (answer) =>
    answer.pipe(outgoing.writeHead(answer.statusCode)),
  );
  call.on("error", ({ syscall, code }) => {
    console.log(`${new Date().toISOString()} ${method} ${code}`);
    if (outgoing.headersSent) outgoing.destroy();
    else outgoing.writeHead(Number(syscall === "getaddrinfo" ? UNRESOLVED : CUT)).end();
  });
  incoming.pipe(call);
});
server.keepAliveTimeout = 0;
server.listen(80);
process.on("SIGTERM", () => process.exit(0));
