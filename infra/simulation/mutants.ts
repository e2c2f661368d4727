import type { Edit } from "./bundle.ts";
import { SCHEDULE_SEEDS, SUSPENSION_SEEDS, TWO_HOPS_EVERY, VOLUME_SEEDS } from "./search.ts";

/** Baton with one fault put in, at bundle time. The simulation has to find it. */
export interface Mutant {
  name: string;
  /** The guarantee that it breaks. */
  breaks: string;
  edits: Edit[];
  /** It takes too many histories for the test suite. */
  isRare?: boolean;
  /** Where its search begins, if only some seeds can show it. */
  firstSeed?: number;
}

/** Only services that call each other can show a fault in guarantee 10, so its search keeps to their seeds. */
export const seedStepOf = ({ breaks }: Mutant): number => (breaks === "10" ? TWO_HOPS_EVERY : 1);

const editOf =
  (folder: string) =>
  (file: string, from: string, to: string): Edit => ({ file: `${folder}/${file}.ts`, from, to });
const core = editOf("packages/core/src");
const planner = editOf("packages/core/src/planner");
const releases = editOf("packages/core/src/releases");
const store = editOf("packages/store/src");
const step = editOf("apps/worker/src/steps");
const worker = editOf("apps/worker/src");

/** Three bugs that were reported against Docker Swarm. */
const knownFaults: Mutant[] = [
  {
    name: "routed-when-started",
    breaks: "1",
    edits: [planner("routing", "isReady(task) && !task.asleep", 'isReady(task) || task.state === "running"')],
  },
  {
    name: "timer-for-exit",
    breaks: "3",
    edits: [
      step(
        "stop-after-exit",
        "const deadline =",
        `if (run.now() >= signalledAt + run.task.template.stopGraceMs / 2) return void (await run.record({ state: "removed" }));
         const deadline =`,
      ),
    ],
  },
  {
    name: "global-outside-budget",
    breaks: "4",
    edits: [
      planner(
        "replacement/budget",
        "pass.config.parallelism || Infinity",
        '(pass.spec.mode !== "global" && pass.config.parallelism) || Infinity',
      ),
    ],
  },
];

const guardsRemoved: Mutant[] = [
  { name: "no-readiness-check", breaks: "1", edits: [step("await-healthy", "if (passed) {", "if (true) {")] },
  { name: "no-confirmation", breaks: "2", edits: [core("drain", "applied < tableVersion", "false")] },
  { name: "no-wait-for-requests", breaks: "2", edits: [core("drain", "if (total === 0)", "if (true)")] },
  {
    name: "leases-end-in-outage",
    breaks: "2",
    isRare: true,
    edits: [store("presence", "if now - upSince('pulse') >= ${EDGE_LEASE_MS} then", "if upSince('pulse') then")],
  },
  {
    name: "no-wait-for-removal",
    breaks: "3",
    edits: [planner("replacement/replacement", "if (isClear)", "if (isClear || !pass.startsFirst)")],
  },
  {
    name: "wait-is-ignored",
    breaks: "3",
    isRare: true,
    edits: [planner("failures/node-loss", 'pass.spec.onNodeLoss === "wait" ||', "")],
  },
  {
    name: "no-budget",
    breaks: "4",
    edits: [planner("replacement/budget", "this.#lacking + this.#delayed < this.size &&", "")],
  },
  {
    name: "no-limit-on-extras",
    breaks: "4",
    edits: [planner("replacement/budget", "this.#extras + this.#delayed < this.size &&", "")],
  },
  {
    name: "stopped-unprepared",
    breaks: "5",
    edits: [
      planner("replacement/replacement", '!pass.startsFirst && next.state === "prepared" &&', "!pass.startsFirst &&"),
    ],
  },
  {
    name: "refused-not-held",
    breaks: "6",
    edits: [planner("routing", "expected:", "expected: pass.tasks.some(isReady) &&")],
  },
  {
    name: "no-version-check",
    breaks: "3",
    isRare: true,
    edits: [store("transaction", "if not holds then return 'conflict' end", "")],
  },
  {
    name: "orphans-are-strays",
    breaks: "7",
    edits: [store("connection", ".output.map(Boolean)", ".output.map(() => true)")],
  },
  {
    name: "edge-believes-empty-store",
    breaks: "7",
    edits: [core("recovery/route-table", "entry.generation !== generation)", "false)")],
  },
  {
    name: "foreign-containers",
    breaks: "8",
    edits: [worker("recovery/orphans", "containerName(record.task)", "id")],
  },
  {
    name: "no-pins",
    breaks: "8",
    isRare: true,
    edits: [planner("slots/pins", "? pin : undefined;", "? undefined : undefined;")],
  },
  { name: "no-monitor", breaks: "9", edits: [step("watch", "isHealthy && lookedAt >= monitorEnd", "isHealthy")] },
  {
    name: "success-unseen",
    breaks: "9",
    edits: [
      releases("advance", "if (failed[0]) return", "if (false) return"),
      releases("advance", "!pass.services.get(short)!.status?.settled", "false"),
      releases("advance", "if (fatal)", "if (false)"),
    ],
  },
  {
    name: "calls-before-ready",
    breaks: "10",
    edits: [
      planner(
        "call-routes",
        "routed.map(backendOf)",
        '[...routed, ...pass.tasks.filter(({ state }) => state === "running")].map(backendOf)',
      ),
    ],
  },
  {
    name: "no-wait-for-calls",
    breaks: "10",
    edits: [step("drain", "&& !task.vipBridges && !run.service.target.hasVip", "")],
  },
  { name: "no-wait-for-rules", breaks: "10", edits: [step("direct-callers", "tasks.includes(run.task.id)", "false")] },
  {
    name: "starts-without-names",
    breaks: "10",
    edits: [worker("calls/before-start", "attachments: added.map(", "attachments: [].map(")],
  },
  {
    name: "no-unblock",
    breaks: "10",
    isRare: true,
    edits: [worker("calls/unblock", "!callers.includes(task.service)", "true")],
  },
  {
    name: "unblock-unconfirmed",
    breaks: "10",
    isRare: true,
    edits: [worker("calls/unblock", "if (!unblock) return tableVersion;", "return tableVersion;")],
  },
  {
    name: "data-goes-back",
    breaks: "12",
    isRare: true,
    edits: [planner("data-version", "!hasWritableData(task)", "true")],
  },
];

const suspensionFaults: Mutant[] = [
  {
    name: "turn-before-exit",
    breaks: "exclusive",
    edits: [planner("suspension", "obstacles.length === running.length", "true")],
  },
  {
    name: "resumed-before-exit",
    breaks: "exclusive",
    edits: [releases("exclusive", 'if (status.exclusive === "running")', "if (false)")],
  },
  { name: "stop-unseen", breaks: "9", edits: [core("model/service", "stopped && !isHolding", "true")] },
].map((mutant) => ({ ...mutant, firstSeed: SUSPENSION_SEEDS.first }));

const scheduleFaults: Mutant[] = [
  {
    name: "run-repeated",
    edits: [planner("runs/runs", 'hasReached(task, "starting") || hasOutlivedLoss(task)', "false")],
  },
  {
    name: "time-forgotten",
    edits: [planner("runs/schedule", "progress.due = { at, obstacle, isQueued };", "progress.due = undefined;")],
  },
].map((mutant) => ({ ...mutant, breaks: "schedule", firstSeed: SCHEDULE_SEEDS.first }));

const volumeFaults: Mutant[] = [
  {
    name: "no-last-pass",
    edits: [worker("volumes/copy", 'this.#pass(reports, "last")', "undefined")],
  },
  {
    name: "source-discarded",
    edits: [core("volumes/plan-operation", '{ [node]: "mark", [to]: "mark" }', '{ [node]: "discard", [to]: "mark" }')],
  },
  {
    name: "removal-unannounced",
    breaks: "8",
    edits: [store("volume-streams", "await calls.announceRemoval(name)", '{ notice: "", guards: [] }')],
  },
  {
    name: "rm-takes-the-real-one",
    isRare: true,
    edits: [core("volumes/listing", "isOldOnly || services.length > 0 ?", "false ?")],
  },
  {
    name: "live-backup-stops",
    edits: [core("volumes/begin", 'request.live || state === "old-copy"', 'state === "old-copy"')],
  },
  {
    name: "drain-leaves-data",
    edits: [editOf("apps/cli/src")("volumes/move-off", "return [...problems.values()];", "return [];")],
  },
].map((mutant) => ({ breaks: "volume", ...mutant, firstSeed: VOLUME_SEEDS.first }));

export const mutants = [...knownFaults, ...guardsRemoved, ...suspensionFaults, ...scheduleFaults, ...volumeFaults];

/** No random history has found this fault, so apps/worker/src/recovery/recovery.test.ts scripts one that does. */
export const trustsEdgesWhileAdopting = ["drain", "sleep"].map((name) =>
  step(name, "isAdopting(run.service)", "false"),
);
