import {
  certificateProblems,
  type Finding,
  findings,
  type ImageInventory,
  isOnHold,
  listenersNeeded,
  lostImages,
  type Node,
  plural,
} from "@baton/core";
import {
  checkRedis,
  keptImagesOf,
  listCertificates,
  nodes,
  readImageNeeds,
  RelayError,
  secrets,
  services,
  stacks,
  type Store,
  VaultError,
  VERSION,
} from "@baton/store";
import { describeOutdated } from "../outdated-workers.ts";
import { firstAnswer } from "../first-answer.ts";
import { checkDisks } from "./disks.ts";
import { byName } from "./basics.ts";
import { checkCalls } from "./call-checks.ts";

const NODE_TIMEOUT_MS = 5000;
const IMAGES_TIMEOUT_MS = 3000;
const { ok, problem, warning } = findings;

/** Takes the same path as `logs` and `exec`: through a worker to the engine. */
async function checkNode(store: Store, { id, name, state, endpoint, engine }: Node): Promise<Finding[]> {
  const fix = `Check that Docker runs at ${endpoint}, and that a worker can reach it. The workers' logs have the cause.`;
  if (state !== "ready") return [problem("Docker", `The node ${name} is ${state}.`, fix)];
  const answer = await firstAnswer(store.relay.call(id, "checkup", null), NODE_TIMEOUT_MS);
  if (answer instanceof RelayError)
    return [problem("Docker", `The node ${name} does not answer: ${answer.message.replace(/\.$/, "")}.`, fix)];
  const { version, unisolatedStacks = [], clockAheadMs } = answer;
  const skew = `The worker for ${name} runs Baton ${version}, and the API ${VERSION}.`;
  return [
    ok("Docker", `The node ${name} runs Docker ${engine.version}.`),
    findings.clock(`The node ${name}`, "Redis", clockAheadMs),
    ...unisolatedStacks.map((stack) =>
      warning(
        "Networks",
        `On ${name}, services of ${stack} that share no network can reach each other by address, since the kernel lacked br_netfilter.`,
        `Run sudo modprobe br_netfilter there, then remove ${stack} and deploy it again.`,
      ),
    ),
    ...(version === VERSION ? [] : [warning("Versions", skew, "Upgrade the older one, and restart it.")]),
  ];
}

async function checkImages(store: Store, all: Node[]): Promise<Finding[]> {
  const needs = (await readImageNeeds(store)).filter(({ use }) => use !== "history");
  const inventories = all.map(async (node): Promise<ImageInventory> => {
    const kept = await store.documents.ids(keptImagesOf(node.id));
    const expected = needs.filter(({ spec, pinned }) => spec.imageNodes?.includes(node.id) ?? kept.includes(pinned));
    const pins = [...new Set(expected.map(({ pinned }) => pinned))];
    if (node.state !== "ready" || pins.length === 0) return { node, kept };
    const present = await firstAnswer(store.relay.call(node.id, "images", pins), IMAGES_TIMEOUT_MS);
    // `checkNode` reports a node that does not answer.
    return present instanceof RelayError ? { node, kept } : { node, kept, present };
  });
  return lostImages(needs, await Promise.all(inventories));
}

async function checkPorts(store: Store): Promise<Finding[]> {
  const [edges, all] = await Promise.all([store.presence.edges(), store.documents.list(services)]);
  if (edges.length === 0) {
    const isNeeded = all.some(({ target }) => listenersNeeded(target.spec.ingress).length > 0);
    return [
      (isNeeded ? problem : warning)("Ports", "No edge is running, so no port is open.", "Run: baton serve edge"),
    ];
  }
  const closed = edges.flatMap(({ id, listeners }) =>
    Object.entries(listeners).flatMap(([port, state]) => {
      const fix = "Stop what has that port (sudo ss -ltnp shows it), or publish another.";
      return state === true ? [] : problem("Ports", `The edge ${id} cannot open the port ${port}: ${state}`, fix);
    }),
  );
  return closed.length > 0 ? closed : [ok("Ports", `All are open, on ${plural(edges.length, "edge")}.`)];
}

async function checkState(store: Store): Promise<Finding[]> {
  const { documents, connection, vault } = store;
  const onHold = (await documents.list(stacks)).filter((stack) => isOnHold(stack, connection.generation));
  const found = onHold.map(({ name }) =>
    problem("Stacks", `${name} is on hold, so nothing heals it.`, "Deploy it again."),
  );
  const unrecorded = (await documents.list(nodes)).flatMap(({ orphans }) => orphans.map(({ stack }) => stack));
  for (const stack of new Set(unrecorded.filter((one) => !onHold.some(({ name }) => name === one)))) {
    const fix = "Restore a backup, or deploy the stack again: either adopts them.";
    found.push(warning("Stacks", `Redis has no record of some containers of ${stack}, so nothing heals them.`, fix));
  }
  const problems = (await listCertificates(store)).flatMap((one) => certificateProblems(one, store.now()));
  found.push(...problems.map(({ text, fix }) => warning("TLS", text, fix)));
  const [secret] = await documents.ids(secrets);
  try {
    if (secret !== undefined) vault.unseal((await documents.get(secrets, secret))?.sealed ?? "");
  } catch (error) {
    if (!(error instanceof VaultError)) throw error;
    found.push(findings.failure("Secrets", error, "Check BATON_SECRET_KEY."));
  }
  return found;
}

export async function checkUp(store: Store): Promise<Finding[]> {
  const redis = await checkRedis(store.connection, "the API");
  if (redis.some(({ level }) => level === "problem")) return redis;
  const [live, all] = await Promise.all([store.presence.workers(), store.documents.list(nodes)]);
  const [workers, outdated] = [live.length, describeOutdated(live)];
  const noNode = problem(
    "Docker",
    "There is no node.",
    "Start Docker where the worker runs, or run: baton node add NAME ENDPOINT",
  );
  const asked = workers === 0 ? [] : all.toSorted(byName);
  const [engines, images, room] = await Promise.all([
    Promise.all(asked.map((node) => checkNode(store, node))),
    workers === 0 ? [] : checkImages(store, all),
    checkDisks(store, asked),
  ]);
  return [
    ...redis,
    workers > 0
      ? ok("Workers", `${workers} running.`)
      : problem("Workers", "None is running.", "Run: baton serve worker"),
    ...(outdated ? [findings.warning("Workers", outdated.problem, outdated.fix)] : []),
    ...(all.length === 0 ? [noNode] : engines.flat()),
    ...room,
    ...images,
    ...(await checkPorts(store)),
    // This reads the nodes again, since `checkNode` has the workers refresh their `vipProblem`.
    ...(await checkCalls(store)),
    ...(await checkState(store)),
  ];
}
