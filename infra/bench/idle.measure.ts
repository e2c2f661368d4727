// `npm run bench:idle`: what Baton costs while nothing happens. docs/performance.md has the method.
import { expect, test } from "vitest";
import { appImage, appService, freePort, localEngine, sleep, succeeds } from "../bed/index.ts";
import { startBatonOnDisk } from "./on-disk.ts";
import { cpuMs, familyOf, megabytes, nameOf, processesWith } from "./proc.ts";
import { printTable, printTargets } from "./table.ts";

const SERVICES = 20;
const SETTLE_MS = 45_000;
const MEASURE_MS = 60_000;

/** The processes in the containers behind the virtual IPs, and Docker's shim for each. */
async function vipProcesses(): Promise<number[]> {
  const { docker } = await localEngine();
  const listed = await docker.listContainers({ filters: { label: ["baton.vip"] } });
  // The engine has a process table of its own, so the ids that it reports mean nothing here.
  return listed.flatMap(({ Id }) => processesWith(Id)).flatMap(familyOf);
}

/** What each process takes of a core, in percent. */
async function coreShares(pids: number[]): Promise<number[]> {
  const before = pids.map(cpuMs);
  await sleep(MEASURE_MS);
  return pids.map((pid, i) => ((cpuMs(pid) - before[i]!) / MEASURE_MS) * 100);
}

test("idle", async () => {
  const [baton] = await Promise.all([startBatonOnDisk(), appImage()]);
  const services: Parameters<typeof baton.deploy>[1] = {};
  for (let i = 0; i < SERVICES; i++) services[`web${i}`] = appService({ VERSION: "v1" }, { port: await freePort() });
  await succeeds(baton.deploy("idle", services));
  await sleep(SETTLE_MS);

  const family = familyOf(baton.daemon.pid);
  const first = await coreShares(family);
  const memory = family.map((pid) => [megabytes(pid, "Pss"), megabytes(pid, "Rss")]);
  const second = await coreShares(family);
  expect(familyOf(baton.daemon.pid)).toEqual(family);
  const figures = memory.map((sizes, i) => [first[i]!, second[i]!, ...sizes]);
  const vipMegabytes = (await vipProcesses()).reduce((sum, pid) => sum + megabytes(pid, "Pss"), 0);
  const totals = [0, 1, 2, 3].map((column) => figures.reduce((sum, row) => sum + row[column]!, 0));
  const shown = (row: number[]): string[] => row.map((value, column) => value.toFixed(column < 2 ? 2 : 0));
  printTable(`Idle with ${SERVICES} services`, [
    ["Process", "% of a core", "In the next minute", "MB, shared pages split (PSS)", "MB resident (RSS)"],
    ...family.map((pid, i) => [nameOf(pid), ...shown(figures[i]!)]),
    ["all", ...shown(totals)],
    ["besides, the containers for virtual IPs", "", "", vipMegabytes.toFixed(0), ""],
  ]);
  printTargets([
    ["% of a core", totals[0]!, "at most", 2],
    ["MB (PSS)", totals[2]!, "at most", 350],
  ]);
});
