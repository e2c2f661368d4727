// Run by `npm run chaos`. It is a Vitest test because the test bed's namespaces are.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { History, sleep, Traffic, until } from "../bed/index.ts";
import { logFolder } from "../bed/scope.ts";
import { Random } from "../simulation/random.ts";
import { type Cluster, measure, startCluster, takeCensus } from "./cluster.ts";
import { callFaults, controlFaults, hostFaults } from "./faults.ts";
import { judge } from "./judge/judge.ts";
import { divergence } from "./judge/results.ts";
import { type Census, type Fault, type Request, type SoakRecord, WORK_MS } from "./record.ts";
import { report } from "./report.ts";
import { subjects, User } from "./user.ts";

const [minutes, seed] = [Number(process.env.CHAOS_MINUTES), Number(process.env.CHAOS_SEED)];
const SETTLE_MS = 120_000;
/** Long enough for every task to be sent a request. */
const QUIET_MS = 10_000;

/** Returns what stops it. */
function startTraffic(): () => Promise<Request[]> {
  const flows = subjects.flatMap(({ stack, port }) =>
    (["GET", "POST"] as const).map((method) => {
      const traffic = new Traffic(port, { method, path: `/slow?ms=${WORK_MS}`, clients: 3, pauseMs: 400 });
      return { stack, method, traffic };
    }),
  );
  return async () => {
    await Promise.all(flows.map(({ traffic }) => traffic.stop()));
    return flows.flatMap(({ traffic, ...flow }) => traffic.answers.map((answer) => ({ ...flow, ...answer })));
  };
}

async function runFaults(cluster: Cluster, end: number): Promise<Fault[]> {
  const faults: Fault[] = [];
  const lanes = [controlFaults, hostFaults, callFaults].map(async (lane, index) => {
    for await (const fault of lane(cluster, new Random(seed * 10 + index), end)) {
      faults.push(fault);
      const { kind, host = "", from, to } = fault;
      console.log(
        `${new Date(from).toISOString().slice(11, 23)} ${kind} ${host}`.padEnd(38),
        `${((to - from) / 1000).toFixed(1)} s`,
      );
    }
  });
  await Promise.all(lanes);
  return faults.toSorted((a, b) => a.from - b.from);
}

/** No command nudges it. What is still wrong at the limit is the judge's to report. */
async function settle(cluster: Cluster, users: User[]): Promise<Census> {
  const names = cluster.hosts.map(({ name }) => name);
  const isSettled = (census: Census): boolean =>
    users.every(({ subject, commands }) => !divergence({ ...subject, hosts: names, commands }, census));
  for (const limit = Date.now() + SETTLE_MS; ;) {
    const before = await takeCensus(cluster);
    await sleep(QUIET_MS);
    const after = await takeCensus(cluster);
    if ((isSettled(after) && JSON.stringify(before) === JSON.stringify(after)) || Date.now() > limit) return after;
  }
}

test(
  `${minutes} minutes of faults from seed ${seed} break no guarantee`,
  { timeout: (minutes + 25) * 60_000 },
  async () => {
    console.log(`Seed ${seed}. The logs and the record go to ${logFolder()}`);
    const cluster = await startCluster();
    const { baton, hosts, callHost } = cluster;
    const history = await History.record(...hosts, callHost);
    const users = subjects.map((subject, index) => new User(cluster, subject, new Random(seed * 10 + 3 + index)));
    await Promise.all(users.map((user) => user.begin()));
    for (const { docker } of hosts)
      await docker.createContainer({ name: "bystander", Image: (await docker.listImages())[0]!.Id });
    const stopTraffic = startTraffic();
    await sleep(QUIET_MS);
    const [first, start] = [await takeCensus(cluster), await measure(cluster)];

    const deadline = Date.now() + minutes * 60_000;
    const [faults] = await Promise.all([runFaults(cluster, deadline), ...users.map((user) => user.work(deadline))]);
    await until("the API", () => baton.api("/healthz"));
    const settled = await settle(cluster, users);
    const [requests, end] = [await stopTraffic(), await measure(cluster)];
    await history.caughtUp();
    const lives = structuredClone(
      Object.fromEntries(subjects.map(({ stack }) => [stack, history.created(`${stack}_app`)])),
    );
    writeFileSync(join(logFolder(), "events.log"), (await baton.cli("events")).output);
    await baton.cli("rm", "--timeout", "3m", ...subjects.map(({ stack }) => stack));

    const record: SoakRecord = {
      subjects,
      hosts: hosts.map(({ name }) => name),
      lives,
      requests,
      commands: users.flatMap(({ commands }) => commands),
      faults,
      census: { first, settled, last: await takeCensus(cluster) },
    };
    writeFileSync(join(logFolder(), "record.json"), JSON.stringify(record));
    const verdict = judge(record);
    console.log(report(record, verdict, { start, end }));
    expect(verdict.violations.length).toBe(0);
  },
);
