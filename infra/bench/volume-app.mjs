// Keeps tables in /data, and overwrites pages of them in place as a database does. A request appends to a journal.
//   /fill?mb=N            makes N megabytes: nine tenths in four large files, and the rest in files of 50 kB
//   /churn?perSecond=N    from now on, also after a restart, overwrites N random pages a second
//   /state                how many pages it has overwritten, how long the journal is, and whether each page is as it was written
import { randomBytes, randomInt } from "node:crypto";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { hostname } from "node:os";
import { text } from "node:stream/consumers";

const PAGE = 8192;
const TICK_MS = 20;
process.chdir("/data");
const read = (name) => (fs.existsSync(name) ? fs.readFileSync(name, "utf8") : "");
let perSecond = Number(read("rate"));
let owed = 0;

function fill(bytes) {
  for (let table = 0; table < 4; table++)
    for (let size = 0; size < bytes * 0.225; size += 2 ** 20) fs.appendFileSync(`table${table}`, randomBytes(2 ** 20));
  fs.mkdirSync("small");
  for (let i = 0; i < bytes / 500_000; i++) fs.writeFileSync(`small/${i}`, randomBytes(50_000));
}

function withTable(table, use) {
  const fd = fs.openSync(`table${table}`, "r+");
  use(fd);
  fs.closeSync(fd);
}

function overwritePage() {
  const [table, data] = [randomInt(4), randomBytes(PAGE)];
  const page = randomInt(fs.statSync(`table${table}`).size / PAGE);
  withTable(table, (fd) => fs.writeSync(fd, data, 0, PAGE, page * PAGE));
  fs.appendFileSync("pages", `${table} ${page} ${data.toString("hex", 0, 8)}\n`);
}

function state() {
  const writes = read("pages")
    .split("\n")
    .filter(Boolean)
    .map((line) => line.split(" "));
  const newest = new Map(writes.map((write) => [`${write[0]} ${write[1]}`, write]));
  const start = Buffer.alloc(8);
  const wrong = [...newest.values()].filter(([table, page, hex]) => {
    withTable(table, (fd) => fs.readSync(fd, start, 0, 8, page * PAGE));
    return start.toString("hex") !== hex;
  });
  return { pages: writes.length, wrongPages: wrong.length, journal: read("journal").length };
}

async function answer(request) {
  const { pathname, searchParams } = new URL(request.url, "http://app");
  const bytes = (await text(request)).length;
  if (pathname === "/state") return state();
  if (pathname === "/fill") fill(searchParams.get("mb") * 1e6);
  else if (pathname === "/churn") fs.writeFileSync("rate", `${(perSecond = Number(searchParams.get("perSecond")))}`);
  else if (request.method === "POST") fs.appendFileSync("journal", "x");
  return { version: "v1", container: hostname(), bytes };
}

setInterval(() => {
  for (owed += (perSecond * TICK_MS) / 1000; owed >= 1; owed--) overwritePage();
}, TICK_MS);
const server = createServer(
  (request, response) => void answer(request).then((body) => response.end(JSON.stringify(body))),
);
server.keepAliveTimeout = 0;
server.listen(80);
process.on("SIGTERM", () => process.exit());
