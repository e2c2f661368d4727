import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFile, rm } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Running } from "./proxies.ts";

export interface Scenario {
  title: string;
  scheme: "http" | "https";
  path: string;
  headers: string[];
  isHttp2?: true;
}

export interface Sample {
  cpuMicroseconds: number;
  perSecond: number;
  p99Ms: number;
  megabytes: number;
}

const BROWSER = [
  "User-Agent: Mozilla/5.0 (X11; Linux x86_64)",
  "Accept: text/html,*/*;q=0.8",
  "Accept-Language: en",
  "Accept-Encoding: gzip",
  "Cookie: id=0123456789abcdef",
];
/** The host's own OpenSSL settings would change what the client offers. */
const env = { PATH: process.env.PATH, OPENSSL_CONF: "/dev/null" };
const IN_MS: Record<string, number> = { us: 0.001, ms: 1, s: 1000 };

interface Load {
  requests: number;
  perSecond: number;
  p99Ms: number;
}

const run = async (program: string, args: string[]): Promise<string> =>
  (await promisify(execFile)(program, args, { env })).stdout;

async function wrk(request: string[], seconds: number): Promise<Load> {
  const report = await run("wrk", ["-t1", "-c64", `-d${seconds}s`, "--timeout", "10s", "--latency", ...request]);
  const requests = Number(/(\d+) requests in/.exec(report)?.[1]);
  if (!requests || /Non-2xx|Socket errors/.test(report)) throw new Error(`Requests failed:\n${report}`);
  const [, p99, unit = ""] = /99%\s+([\d.]+)(\w+)/.exec(report) ?? [];
  const perSecond = Number(/Requests\/sec:\s+([\d.]+)/.exec(report)?.[1]);
  return { requests, perSecond, p99Ms: Number(p99) * (IN_MS[unit] ?? Number.NaN) };
}

/** It reports no percentiles, but its log has each request's microseconds in the third column. */
async function h2load(request: string[], seconds: number, log: string): Promise<Load> {
  const report = await run("h2load", ["-t1", "-c16", "-m4", `-D${seconds}`, `--log-file=${log}`, ...request]);
  const requests = Number(/(\d+) succeeded/.exec(report)?.[1]);
  if (!requests || !/protocol: h2[^]* 0 failed[^]* 0 3xx, 0 4xx, 0 5xx/.test(report))
    throw new Error(`Requests failed:\n${report}`);
  const lines = (await readFile(log, "utf8")).trim().split("\n");
  await rm(log);
  const times = Float64Array.from(lines, (line) => Number(line.split("\t")[2])).toSorted();
  return { requests, perSecond: requests / seconds, p99Ms: times[Math.floor(times.length * 0.99)]! / 1000 };
}

/** Any failed request spoils the run, since a proxy that refuses is a fast one. */
export async function measure(proxy: Running, scenario: Scenario, seconds: number, folder: string): Promise<Sample> {
  const { scheme, path, headers, isHttp2 } = scenario;
  const flags = [...BROWSER, ...headers].flatMap((line) => ["-H", line]);
  const request = [...flags, `${scheme}://localhost:${proxy[scheme]}${path}`];
  const before = proxy.group.cpuMicroseconds();
  const { requests, perSecond, p99Ms } = await (isHttp2
    ? h2load(request, seconds, join(folder, "h2load.log"))
    : wrk(request, seconds));
  return {
    cpuMicroseconds: (proxy.group.cpuMicroseconds() - before) / requests,
    perSecond,
    p99Ms,
    megabytes: proxy.group.megabytes(),
  };
}

/** Memory while `count` connections, each of which has made one request, are open and idle. */
export async function idleMegabytes(proxy: Running, count: number): Promise<number> {
  const sockets: Socket[] = [];
  const open = async (): Promise<void> => {
    const socket = connect(proxy.http, "127.0.0.1");
    sockets.push(socket);
    socket.write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
    if (!String(await once(socket, "data")).startsWith("HTTP/1.1 200"))
      throw new Error("An idle connection was refused.");
  };
  try {
    while (sockets.length < count) await Promise.all(Array.from({ length: 100 }, open));
    await sleep(2000);
    if (sockets.some(({ destroyed }) => destroyed))
      throw new Error("Idle connections were closed before they were measured.");
    return proxy.group.megabytes();
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}
