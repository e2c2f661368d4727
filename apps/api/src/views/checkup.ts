import { type Finding, findings, isOnHold, listenersNeeded, type Node, plural } from "@baton/core";
import {
  certificates,
  checkRedis,
  nodes,
  RelayError,
  services,
  stacks,
  type Store,
  VaultError,
  VERSION,
  secrets,
} from "@baton/store";
import { byName } from "./basics.ts";
import { checkImages } from "./image-checkup.ts";

const NODE_TIMEOUT_MS = 5000;
const { ok, problem, warning } = findings;

/** Goes the way that `logs` and `exec` go: through a worker to the engine. */
async function checkNode(store: Store, { id, name, state, endpoint, engine }: Node): Promise<Finding[]> {
  const fix = `Check that Docker runs at ${endpoint}, and that a worker can reach it. The workers' logs have the cause.`;
  if (state !== "ready") return [problem("Docker", `The node ${name} is ${state}.`, fix)];
  try {
    const pipe = await store.relay.call(id, "checkup", null);
    setTimeout(() => pipe.close("it is too slow"), NODE_TIMEOUT_MS).unref();
    for await (const { version, unisolatedStacks = [], clockAheadMs } of pipe) {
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
    throw new RelayError("it gave no answer");
  } catch (error) {
    if (!(error instanceof RelayError)) throw error;
    return [problem("Docker", `The node ${name} does not answer: ${error.message.replace(/\.$/, "")}.`, fix)];
  }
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
  const held = (await documents.list(stacks)).filter((stack) => isOnHold(stack, connection.generation));
  const found = held.map(({ name }) =>
    problem("Stacks", `${name} is on hold, so nothing heals it.`, "Deploy it again."),
  );
  const strangers = (await documents.list(nodes)).flatMap(({ orphans }) => orphans.map(({ stack }) => stack));
  for (const stack of new Set(strangers.filter((one) => !held.some(({ name }) => name === one)))) {
    const fix = "Restore a backup, or deploy the stack again: either adopts them.";
    found.push(warning("Stacks", `Redis has no record of some containers of ${stack}, so nothing heals them.`, fix));
  }
  for (const { host, failure } of await documents.list(certificates)) {
    const fix = "Check that the name points at an edge, and that port 80 is open to the internet.";
    if (failure) found.push(warning("TLS", `The last order for ${host} failed: ${failure.message}`, fix));
  }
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
  const [workers, all] = await Promise.all([store.presence.workerCount(), store.documents.list(nodes)]);
  const noNode = problem(
    "Docker",
    "There is no node.",
    "Start Docker where the worker runs, or run: baton node add NAME ENDPOINT",
  );
  const engines = workers === 0 ? [] : await Promise.all(all.toSorted(byName).map((node) => checkNode(store, node)));
  return [
    ...redis,
    workers > 0
      ? ok("Workers", `${workers} running.`)
      : problem("Workers", "None is running.", "Run: baton serve worker"),
    ...(all.length === 0 ? [noNode] : engines.flat()),
    ...(workers === 0 ? [] : await checkImages(store, all)),
    ...(await checkPorts(store)),
    ...(await checkState(store)),
  ];
}
