import { expect, test } from "vitest";
import { judge } from "./judge.ts";

const named = (slot, version) => `shop_app.${slot}.${version}`;

function life(slot, version, times) {
  const name = named(slot, version);
  return { id: name, name, engine: `host${slot}`, version, starts: 1, signals: [], ...times };
}

const answer = (container, sentAt) => ({ stack: "shop", method: "GET", container, sentAt, answeredAt: sentAt + 300 });
const failure = (method, status, sentAt) => ({ ...answer(undefined, sentAt), method, failure: status });
const listed = ({ id, name, engine, version }) => ({ id, name, engine, version, running: true });

/** Two slots go from v1 to v2, stop-first and one at a time, with nothing wrong. */
function soak(change = (_parts: any) => {}) {
  const old = [
    life(1, "v1", { createdAt: 0, startedAt: 1000, signalledAt: 21_000, exitedAt: 22_000, removedAt: 22_500 }),
    life(2, "v1", { createdAt: 0, startedAt: 1000, signalledAt: 31_000, exitedAt: 32_000, removedAt: 32_500 }),
  ];
  const fresh = [
    life(1, "v2", { createdAt: 20_000, startedAt: 23_000 }),
    life(2, "v2", { createdAt: 24_000, startedAt: 33_000 }),
  ];
  const bystander = listed({ id: "b", name: "bystander", engine: "host1", version: undefined });
  const record: any = {
    subjects: [{ stack: "shop", port: 80, order: "stop-first", parallelism: 1, replicas: 2 }],
    hosts: ["host1", "host2"],
    lives: { shop: [...old, ...fresh] },
    requests: [...old.map(({ id }) => answer(id, 10_000)), ...fresh.map(({ id }) => answer(id, 50_000))],
    commands: [
      { stack: "shop", version: "v1", from: 0, to: 8000, code: 0, output: "" },
      { stack: "shop", version: "v2", from: 19_000, to: 40_000, code: 0, output: "" },
    ],
    faults: [],
    census: {
      first: { containers: [bystander, ...old.map(listed)], volumes: ["shop_data"] },
      settled: { containers: [bystander, ...fresh.map(listed)], volumes: ["shop_data"] },
      last: { containers: [bystander], volumes: ["shop_data"] },
    },
  };
  change({ ...record, old, fresh, subject: record.subjects[0] });
  const { violations, excuses } = judge(record);
  return { broken: [...new Set(violations.map(({ rule }) => rule))], excuses };
}

test("a clean rollout breaks no rule", () => {
  expect(soak()).toEqual({ broken: [], excuses: [] });
});

test("an emptied slot leaves the budget once its host can count as lost, and no sooner", () => {
  const awayFor = (ms) =>
    soak(({ fresh, faults }) => {
      fresh[0].startedAt = 31_500;
      faults.push({ kind: "cut link", host: "host1", from: 31_000 - ms, to: 31_200 });
    }).broken;
  expect(awayFor(10_000)).not.toContain("one budget");
  expect(awayFor(9900)).toContain("one budget");
});

const breaches: [string, string, (parts: any) => unknown][] = [
  ["no request lost", "a request fails with no fault", ({ requests }) => requests.push(failure("POST", "502", 9000))],
  ["ready before routed", "a sick release answers", ({ requests }) => (requests[0].version = "v3-sick")],
  [
    "drained before signalled",
    "a request is in flight",
    ({ requests, old }) => requests.push(answer(old[0].id, 20_900)),
  ],
  ["exited before replaced", "a start comes before the exit", ({ fresh }) => (fresh[0].startedAt = 21_500)],
  ["exited before replaced", "a start comes before the removal", ({ fresh }) => (fresh[0].startedAt = 22_200)],
  ["one budget", "a second slot goes down", ({ fresh }) => (fresh[0].startedAt = 31_500)],
  ["one budget", "start-first stops first", ({ subject }) => (subject.order = "start-first")],
  [
    "one budget",
    "start-first runs two extras",
    ({ subject, fresh }) => {
      subject.order = "start-first";
      for (const one of fresh) Object.assign(one, { createdAt: 19_000, startedAt: 19_500 });
    },
  ],
  ["prepared before stopped", "the replacement is made late", ({ fresh }) => (fresh[0].createdAt = 22_800)],
  ["no duplicate", "a container starts twice", ({ fresh }) => (fresh[0].starts = 2)],
  ["the result is true", "a deploy returns within monitor", ({ commands }) => (commands[1].to = 35_000)],
  ["the result is true", "a good deploy fails with no fault", ({ commands }) => (commands[1].code = 1)],
  ["nothing of the user's is lost", "a volume goes", ({ census }) => census.last.volumes.pop()],
  ["nothing of the user's is lost", "a foreign container goes", ({ census }) => census.last.containers.pop()],
  ["nothing of the user's is lost", "a slot leaves its data", ({ subject }) => (subject.hasData = true)],
  ["convergence", "a replica is missing", ({ census }) => census.settled.containers.pop()],
  ["convergence", "an old version stays", ({ census }) => (census.settled.containers[1].version = "v1")],
  ["convergence", "a task gets no traffic", ({ requests }) => requests.pop()],
  ["convergence", "a container outlives rm", ({ census, fresh }) => census.last.containers.push(listed(fresh[0]))],
  ["convergence", "a holder outlives rm", ({ census }) => census.last.containers.push({ name: "baton-vip-app-1" })],
];

test.each(breaches)("%s is broken when %s", (rule, _, change) => {
  expect(soak(change).broken).toEqual([rule]);
});

const cut = { kind: "cut link", host: "host1", from: 9100, to: 18_000 };

test.each([
  ["a POST in flight at a cut is excused", cut, failure("POST", "504", 9000), true],
  ["a GET is not, since it can be sent again", cut, failure("GET", "504", 9000), false],
  ["nor a POST long after the cut", cut, failure("POST", "504", 16_000), false],
  ["nor one that was refused", cut, failure("POST", "503", 9000), false],
  ["nor one when the host ran no task", { ...cut, host: "host3" }, failure("POST", "504", 9000), false],
  ["nor one when only the engine froze", { ...cut, kind: "freeze engine" }, failure("POST", "504", 9000), false],
  ["nor one when Redis died", { ...cut, kind: "kill Redis", host: undefined }, failure("POST", "502", 9000), false],
])("%s", (_, fault, request, isExcused) => {
  const { broken, excuses } = soak(({ faults, requests }) => faults.push(fault) && requests.push(request));

  expect([broken, excuses.length]).toEqual(isExcused ? [[], 1] : [["no request lost"], 0]);
});

test.each([
  ["kill edge", "520", 8900, true],
  ["kill edge", "520", 12_000, false],
  ["kill edge", "520", 21_900, true],
  ["kill edge", "520", 31_900, false],
  ["kill edge", "503", 8900, false],
  ["reload edge", "520", 8900, false],
  ["kill router", "520", 8900, false],
  ["kill holder", "521", 12_000, true],
  ["kill holder", "521", 24_000, false],
  ["kill holder", "520", 12_000, false],
  ["flush rules", "520", 13_000, true],
  ["flush rules", "520", 15_000, false],
])("%s from 9 to 23 s excuses a call that got %s at %i ms: %s", (kind, status, sentAt, isExcused) => {
  const { broken } = soak(({ faults, requests, subject }) => {
    subject.isCalled = true;
    faults.push({ kind, from: 9000, to: 23_000 });
    requests.push(failure("GET", status, sentAt));
  });

  expect(broken).toEqual(isExcused ? [] : ["no request lost"]);
});

test.each([
  ["may start once its node can be lost", 25_000, []],
  ["may not after a short cut", 9000, ["exited before replaced"]],
])("a second copy elsewhere %s", (_, to, broken) => {
  const verdict = soak(({ faults, old, fresh }) => {
    faults.push({ ...cut, from: 5000, to });
    fresh[0].engine = "host2";
    Object.assign(old[0], { signalledAt: 26_000, exitedAt: 27_000, removedAt: 28_000 });
  });

  expect(verdict.broken).toEqual(broken);
});
