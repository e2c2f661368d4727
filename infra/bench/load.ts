import { execFile } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Running } from "./proxies.ts";

export interface Scenario {
  title: string;
  scheme: "http" | "https";
  path: string;
  headers: string[];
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

/** Any failed request spoils the run, since a proxy that refuses is a fast one. */
export async function measure(proxy: Running, { scheme, path, headers }: Scenario, seconds: number): Promise<Sample> {
  const flags = [
    "-t1",
    "-c64",
    `-d${seconds}s`,
    "--timeout",
    "10s",
    "--latency",
    ...[...BROWSER, ...headers].flatMap((line) => ["-H", line]),
  ];
  const before = proxy.group.cpuMicroseconds();
  const { stdout } = await promisify(execFile)("wrk", [...flags, `${scheme}://localhost:${proxy[scheme]}${path}`], {
    env,
  });
  const cpu = proxy.group.cpuMicroseconds() - before;
  const requests = Number(/(\d+) requests in/.exec(stdout)?.[1]);
  if (!requests || /Non-2xx|Socket errors/.test(stdout)) throw new Error(`Requests failed:\n${stdout}`);
  const [, p99, unit = ""] = /99%\s+([\d.]+)(\w+)/.exec(stdout) ?? [];
  return {
    cpuMicroseconds: cpu / requests,
    perSecond: Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)?.[1]),
    p99Ms: Number(p99) * (IN_MS[unit] ?? Number.NaN),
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
