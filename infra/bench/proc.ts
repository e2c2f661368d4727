// What Linux's /proc says of a running process.
import { existsSync, readdirSync, readFileSync } from "node:fs";

const read = (pid: number, file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8");
const threadsOf = (pid: number): string[] => readdirSync(`/proc/${pid}/task`);
const childrenOf = (pid: number): number[] =>
  threadsOf(pid).flatMap((id) => read(pid, `task/${id}/children`).split(" ").filter(Boolean).map(Number));
export const familyOf = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(familyOf)];
/** The processes that have this argument. */
export const processesWith = (argument: string): number[] =>
  readdirSync("/proc")
    .map(Number)
    .filter((pid) => existsSync(`/proc/${pid}`) && read(pid, "cmdline").split("\0").includes(argument));
export const cpuMs = (pid: number): number =>
  threadsOf(pid).reduce((sum, id) => sum + Number.parseInt(read(pid, `task/${id}/schedstat`)) / 1e6, 0);
export const megabytes = (pid: number, field: string): number =>
  Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(read(pid, "smaps_rollup"))?.[1]) / 1024;
export const nameOf = (pid: number): string =>
  /\0serve\0(api|worker|edge)?/.exec(read(pid, "cmdline"))?.[0].replaceAll("\0", " ").trim() ??
  read(pid, "comm").trim();

/** In millions of bytes. `VmHWM` is the peak of `VmRSS`. */
export const statusMegabytes = (pid: number, field: "VmRSS" | "VmHWM"): number =>
  (Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(read(pid, "status"))?.[1]) * 1024) / 1e6;
