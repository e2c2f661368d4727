// As careless as many real apps: slow to start, and gone at once when it is told to stop.
import { createServer } from "node:http";
import { hostname } from "node:os";

const server = createServer((request, response) => {
  response.setHeader("content-type", "text/plain; charset=utf-8");
  response.end(request.url === "/health" ? "ok\n" : `${process.env.GREETING ?? "Hello"} from ${hostname()}\n`);
});

setTimeout(() => server.listen(80), 1000);
process.on("SIGTERM", () => process.exit(0));
