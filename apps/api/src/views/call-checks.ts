import { directCallsCause, type Finding, findings, mayHaveVip, type Node, type Service } from "@baton/core";
import { claims, nodes, services, type Store, vips } from "@baton/store";
import { byName } from "./basics.ts";

const subject = "Calls";
const MAX_NAMED = 5;

/** In the order in which `directCallsCause` finds the causes. */
function fixFor({ host, engine, vipProblem }: Node): string {
  if (host === undefined) return "Run a worker and an edge on that host: baton serve worker, and baton serve edge";
  if (!engine.routableContainers) return "Use a Docker that runs as root, on the same Linux host as Baton.";
  if (vipProblem === undefined) return "Run on that host: baton serve edge";
  return "That host needs nft, ip, iptables and bash under /usr: sudo apt-get install nftables iproute2 iptables. Then run baton doctor, and deploy again.";
}

const networksOf = ({ target }: Service): string[] => target.spec.template.networks.map(({ name }) => name);

/** The services that would be called through an edge by the tasks of `local`. */
function calledBy(local: Service[], all: Service[]): string[] {
  const networks = new Set(local.flatMap(networksOf));
  return all
    .filter(({ target }) => target.hasPeers && mayHaveVip(target.spec, target.replicas))
    .filter((service) => networksOf(service).some((name) => networks.has(name)))
    .map(({ name }) => name)
    .toSorted();
}

function nodeFinding(node: Node, cause: string | undefined, affected: string[]): Finding {
  if (!cause) return findings.ok(subject, `On ${node.name}, calls between services pass an edge.`);
  const what = `On ${node.name}, calls between services do not pass an edge: ${cause.replace(/\.$/, "")}.`;
  const more = affected.length > MAX_NAMED ? ` and ${affected.length - MAX_NAMED} more` : "";
  const effect =
    affected.length > 0
      ? `Its calls to ${affected.slice(0, MAX_NAMED).join(", ")}${more} are not held or drained during an update.`
      : "No deployed service is affected.";
  const level = affected.length > 0 || node.vipProblem !== undefined ? "warning" : "ok";
  return { subject, level, message: `${what} ${effect}`, fix: fixFor(node) };
}

/** Calls still work without an edge, so nothing here is a `problem`. */
export async function checkCalls(store: Store): Promise<Finding[]> {
  const { documents } = store;
  const [allNodes, allServices, allClaims, allVips, edges] = await Promise.all([
    documents.list(nodes),
    documents.list(services),
    documents.list(claims),
    documents.list(vips),
    store.presence.edges(),
  ]);
  const edgeHosts = edges.map(({ host }) => host);
  const ready = allNodes.filter(({ state }) => state === "ready").toSorted(byName);
  return ready.flatMap((node) => {
    const placed = new Set(allClaims.flatMap((claim) => (claim.nodes[node.id] ? claim.service : [])));
    const local = allServices.filter(({ name }) => placed.has(name));
    const served = allVips.find((one) => one.node === node.id)?.services ?? {};
    const unserved = Object.entries(served).flatMap(([service, { problem }]) => {
      if (!problem) return [];
      const what = `On ${node.name}, ${service} has no virtual IP, so calls to it do not pass an edge: ${problem}`;
      return findings.warning(subject, what, "Remove that cause, and deploy again.");
    });
    const cause = directCallsCause(node, edgeHosts);
    return cause || unserved.length === 0
      ? [nodeFinding(node, cause, calledBy(local, allServices)), ...unserved]
      : unserved;
  });
}
