// Why a request is turned down. Code throws a refusal's code and facts, and only this file words them.
import type { Refusal } from "./model/stack.ts";
import { plural } from "./words.ts";

type Facts<Key extends string> = Record<Key, string | number>;

const ITEMS_NAMED = 20;

function firstOf(items: string[], separator: string): string {
  const more = items.length > ITEMS_NAMED ? ` (and ${items.length - ITEMS_NAMED} more)` : "";
  return items.slice(0, ITEMS_NAMED).join(separator) + more;
}

/** Quoted for a shell, because an admin will paste it there and the text comes from the Compose file. */
const asFlag = (grant: string): string =>
  `--allow ${/^[\w.:/-]+$/.test(grant) ? grant : `'${grant.replaceAll("'", "'\\''")}'`}`;

export const publicAddressRisk = (address: string): string =>
  `${address} is a public address, and Docker would open the tasks' ports on it past the host's firewall.`;

/** The request itself is wrong. */
const invalid = {
  "backup-unusable": (r: { problem: string }) => r.problem,
  "invalid-scaling": (r: Facts<"service" | "key" | "problem">) => `${r.service}: x-baton.${r.key} ${r.problem}.`,
  "port-or-route-repeated": (r: Facts<"service" | "wanted" | "other"> & { isCarried: boolean }) =>
    r.isCarried
      ? `${r.service} wants ${r.wanted}, which ${r.other} has. ${r.other} is deployed but not in the file. If it was renamed or is no longer needed, deploy with --prune.`
      : `${r.other} and ${r.service} both want ${r.wanted}. Change one, or pass --prune if one is no longer in the file.`,
  "invalid-exclusive": (r: Facts<"service" | "problem">) => `${r.service}: x-baton.exclusive ${r.problem}.`,
  "middleware-service-missing": (r: Facts<"service" | "called">) =>
    `A middleware of ${r.service} calls the service ${r.called}, which is not in this deploy. Deploy both together.`,
  "middleware-not-found": (r: Facts<"service" | "route" | "name"> & { stack?: string; stacks: string[] }) =>
    `The route ${r.route} of ${r.service} uses the middleware ${r.name}, which ${
      r.stacks.length > 1
        ? `the stacks ${firstOf(r.stacks, ", ")} all define. Choose one, as in ${r.stacks[0]}/${r.name}.`
        : `${r.stack ? `the stack ${r.stack} does not define, or this token may not see` : "no stack that this token may see defines"}. Define it by labels, in this stack or one that is deployed, and deploy again.`
    }`,
  "invalid-pattern": (r: Facts<"service" | "problem">) =>
    `A middleware of ${r.service} has a regex that cannot be used: ${r.problem}.`,
  "nothing-published": (r: Facts<"name">) =>
    `${r.name} has no port or route on the edge, so maintenance would change nothing. See: baton ls`,
  "dependency-cycle": (r: { services: string[] }) =>
    `${r.services.join(", ")} wait for one another in a circle. Remove one depends_on.`,
  "invalid-schedule": (r: Facts<"service" | "problem">) => `${r.service}: x-baton.schedule ${r.problem}.`,
  "global-not-scalable": (r: Facts<"service">) =>
    `${r.service} is global: it has one task on each node and cannot be scaled.`,
  "stack-too-large": (r: Facts<"mib" | "limit" | "service" | "tasks">) =>
    `The stack's container settings, counted once for each task, come to ${r.mib} MiB, and the limit is ${r.limit} MiB. The largest share is ${r.service}, times ${r.tasks}. Run fewer replicas, or move large values to a config.`,
  "too-many-ports-or-routes": (r: Facts<"count" | "what" | "limit">) =>
    `The stack has ${r.count} ${r.what}, and the limit is ${r.limit}. Use fewer.`,
  "too-many-files": (r: Facts<"service" | "count" | "limit">) =>
    `${r.service} has ${r.count} secrets and configs, and the limit is ${r.limit}. Put some in the image.`,
  "blob-in-spec": () => "A spec gives content as `data` or `secret`; `blob` is set by Baton.",
  "invalid-project-mount": (r: Facts<"service" | "target">) =>
    `${r.service} mounts project files at ${r.target} neither as a read-only bind nor as their own volume. Deploy with the baton command.`,
  "shipment-too-large": (r: Facts<"name" | "limit">) => `${r.name} is over the limit of ${r.limit}. Make it smaller.`,
  "shipment-damaged": (r: Facts<"name" | "problem">) =>
    `${r.name} did not arrive as it was announced: ${r.problem}. Nothing was loaded. Build it and deploy again.`,
  "shipped-file-refused": (r: Facts<"name" | "entry" | "problem">) =>
    `${r.name} cannot be shipped: ${r.entry} ${r.problem}. Remove or replace it.`,
  "invalid-change-id": () => "A change's id is up to 128 letters, digits, '_', '.' or '-'.",
  "logs-need-scope": () => "Give a stack or a service.",
  "logs-range-empty": () => "The time to read until is before the time to read since. Swap them.",
  "too-many-logs": (r: Facts<"limit">) => `That is over ${r.limit} tasks. Name one service, or one of its slots.`,
  "invalid-endpoint": (r: { problem: string }) => r.problem,
  "invalid-address": (r: Facts<"address">) =>
    `${r.address} is not the IP address of a host. Give one such as 10.0.0.11.`,
  "public-address": (r: { address: string }) =>
    `${publicAddressRisk(r.address)} Give a private one with --address, or pass --allow-public-address.`,
  "built-in-token": (r: { name: string; isRevoking?: boolean }) =>
    `${r.name} is the name of the server's own token. ${r.isRevoking ? "To replace that, set a new BATON_TOKEN and restart the API." : "Choose another."}`,
  "backup-damaged": () => "That is not a whole backup. Give a file that baton backup wrote.",
  "backup-over-limit": (r: Facts<"excess">) =>
    `That file has ${r.excess}, so it is no backup. Give one that baton backup wrote.`,
  "backup-too-new": (r: Facts<"format">) =>
    `That backup has the format ${r.format}, from a newer Baton. Upgrade this one.`,
  "backup-malformed": (r: Facts<"where">) =>
    `${JSON.stringify(r.where)} in that backup is malformed. Give the file as baton backup wrote it.`,
};

/** The fact `name` is sent to clients, so that they can suggest a similar name. */
const notFound = {
  "no-such-stack": (r: { name: string; isLookup?: boolean }) =>
    `There is no stack ${r.name}. ${r.isLookup ? "See what is deployed" : "List them"} with: baton ls`,
  "stack-not-listed": (r: Facts<"name" | "node">) =>
    `There is no stack ${r.name}, unless it is on ${r.node}, which has yet to list its containers. Try again once that node answers.`,
  "no-such-service": (r: Facts<"name">) => `There is no service ${r.name}. List them with: baton ls`,
  "no-such-volume": (r: { name: string; node?: string }) =>
    `There is no volume ${r.name}${r.node ? ` on ${r.node}` : ""}. List them with: baton volume ls`,
  "no-volume-operation": (r: Facts<"name">) =>
    `No backup, restore or move of ${r.name} was found. See: baton volume ls`,
  "no-such-node": (r: Facts<"name">) => `There is no node ${r.name}. List them with: baton node ls`,
  "no-such-certificate": (r: Facts<"name">) =>
    `No route has the host ${r.name} with tls: auto. List them with: baton certificate ls`,
  "no-such-secret": (r: Facts<"name">) => `There is no secret ${r.name}. List them with: baton secret ls`,
  "no-such-token": (r: Facts<"name">) => `There is no token ${r.name}. List them with: baton token ls`,
  "no-such-release": (r: Facts<"stack" | "release"> & { isRollback?: boolean }) =>
    `${r.stack} has no release ${r.release}${r.isRollback ? " on record. See" : ". List them with"}: baton releases ${r.stack}`,
  "no-such-task": (r: Facts<"scope" | "task">) =>
    `${r.scope} has no task ${r.task}. List them with: baton ps --all ${r.scope}`,
  "no-such-run": (r: Facts<"service" | "run">) =>
    `${r.service} has no run ${r.run}. List them with: baton runs ${r.service}`,
  "no-such-change": (r: Facts<"stack">) => `${r.stack} has no such change: it is over a day old, or Redis lost it.`,
};

/** The request clashes with the state of the cluster. */
const conflict = {
  "on-hold": (r: Facts<"name">) => `${r.name} is on hold, since Redis lost writes. Deploy it again to resume.`,
  "being-removed": (r: Facts<"stack">) => `${r.stack} is being removed. Deploy it to bring it back.`,
  "too-many-changes": (r: Facts<"stack" | "limit">) =>
    `${r.limit} changes to ${r.stack} are waiting already. Check that a worker is running.`,
  "no-earlier-release": (r: Facts<"stack">) =>
    `${r.stack} has no earlier release to go back to: any other failed, equals what runs, or was rolled away from. Name one with --to. See: baton releases ${r.stack}`,
  "no-canary": (r: Facts<"name" | "stack">) => `${r.name} has no canary under way. See: baton releases ${r.stack}`,
  "release-moved": (r: Facts<"stack" | "release" | "expected">) =>
    `The newest release of ${r.stack} is ${r.release}, but this was decided on release ${r.expected}. Nothing was changed. Look again: baton releases ${r.stack}`,
  "step-moved": (r: { service: string; step?: number; expected?: number }) =>
    `${r.service} ${r.step ? `is at canary step ${r.step}` : "has no canary on trial"}, but this was decided ${r.expected ? `on step ${r.expected}` : "without that canary"}. Nothing was changed. Look again: baton why ${r.service}`,
  "release-under-way": (r: Facts<"name" | "stack" | "release">) =>
    `${r.name} cannot be stopped while release ${r.release} rolls out. Wait for it, or first run: baton abort ${r.stack}`,
  "is-stopped": (r: Facts<"name">) => `${r.name} is stopped. To start it: baton start ${r.name}`,
  "not-begun": (r: Facts<"service">) =>
    `${r.service} has no tasks yet, since it waits for its dependencies. See: baton why ${r.service}`,
  "job-not-restartable": (r: Facts<"name">) =>
    `${r.name} has only jobs, which are not restarted. To run one again: baton run SERVICE`,
  "nothing-to-abort": (r: Facts<"stack">) =>
    `No release of ${r.stack} is under way. To go back one: baton rollback ${r.stack}`,
  "mode-changed": (r: Facts<"service" | "from" | "to">) =>
    `${r.service} cannot change from ${r.from} to ${r.to} mode, since it would leave behind volumes that are anonymous or named after a slot. Mount named volumes there first, or give it a new name and deploy with --prune.`,
  "cannot-run": (r: Facts<"service" | "obstacle">) => `No run of ${r.service} can start, since ${r.obstacle}.`,
  "run-overlaps": (r: Facts<"service" | "run">) =>
    `The run ${r.run} of ${r.service} is still going, and its schedule allows no overlap. Wait for it, or end it with: baton cancel ${r.service} ${r.run}`,
  "run-second-writer": (r: Facts<"service">) =>
    `That would start the command of ${r.service} a second time on the same data, which corrupts a database. Give another command, or set x-baton.shares_data: true.`,
  "run-over": (r: Facts<"run" | "message">) => `The run ${r.run} ${r.message}`.replace(/\.?$/, "."),
  "run-not-attachable": (r: Facts<"service" | "run">) =>
    `The run ${r.run} is not waiting for this client. See its output with: baton logs ${r.service}.run.${r.run}`,
  "no-running-task": (r: { service: string; task?: string }) =>
    `${r.service} has no running task${r.task === undefined ? "" : ` ${r.task}`}. See: baton ps ${r.service}`,

  autoscaled: (r: Facts<"service" | "min" | "max">) =>
    `${r.service} is governed by x-baton.autoscale, between ${r.min} and ${r.max} replicas. Change min or max in its file and deploy.`,
  "data-handed-over": (r: Facts<"service">) =>
    `${r.service} is stopped, since another service has taken over its data. To bring it back, deploy its file with --prune.`,
  "not-started": (r: Facts<"service">) => `${r.service} is waiting for its dependencies. Scale it once it has started.`,
  "dependency-at-zero": (r: { service: string; stopped: string[] }) =>
    `${r.service} cannot start: it depends on ${r.stopped.join(", ")}, which would stay scaled to 0. Nothing was changed. Set deploy.replicas in the file, or first run: baton scale ${r.stopped.map((name) => `${name}=1`).join(" ")}`,

  "service-name-taken": (r: Facts<"service">) =>
    `Another stack already has a service whose full name is ${r.service}. Rename one of them.`,
  "name-taken": (r: Facts<"kind" | "name"> & { owner?: string }) =>
    `The ${r.kind} ${r.name} belongs to ${r.owner ? `the stack ${r.owner}` : "another stack"}. Give this one another name, or mark it external to share it.`,
  "port-or-route-taken": (r: Facts<"service" | "wanted"> & { other?: string }) =>
    `${r.service} wants ${r.wanted}, which ${r.other ?? "another stack"} has. Choose another, or ${r.other ? "remove that service" : "ask an admin"}.`,
  "host-port-in-use": (r: Facts<"service" | "port" | "other"> & { canScale: boolean }) =>
    `${r.service} needs host port ${r.port}, which the running tasks of ${r.other} still use. Stop them first: ${r.canScale ? `baton scale ${r.other}=0` : "deploy the file without it, with --prune"}`,
  "address-repeated": (r: Facts<"service" | "address" | "other">) =>
    `${r.service} needs the address ${r.address}, and so does ${r.other}. Change one.`,
  "address-in-use": (r: Facts<"service" | "address" | "other">) =>
    `${r.service} needs the address ${r.address}, held by the running task of ${r.other}, which would not be stopped first. Free it in a deploy of its own, then deploy this.`,
  "settings-differ": (r: Facts<"kind" | "name" | "node" | "stack"> & { settings: string[]; restores?: number }) =>
    `The ${r.kind} ${r.name} on ${r.node} differs from ${r.restores ? `release ${r.restores}` : "the file"} in ${r.settings.join(", ")}, which Docker cannot change once it exists. ${
      r.restores
        ? `Deploy that release's file with the ${r.kind}'s present settings, or with a new name for it.`
        : r.kind === "network"
          ? `Give the network a new name in the file, and the services move to it. Or remove the stack first, which keeps its volumes: baton rm ${r.stack}`
          : "To keep it as it is, declare its old settings or mark it external. To get the new ones, give the volume a new name and copy the data."
    }`,
  "second-writer": (r: Facts<"stack" | "service" | "other" | "data"> & { isOnHold: boolean }) => {
    const [service, other] = [`${r.stack}_${r.service}`, `${r.stack}_${r.other}`];
    const rename = r.isOnHold
      ? `Redis lost writes, so deploy it as ${r.other} first, and then rename it with --prune.`
      : `If ${r.other} was renamed, deploy with --prune: ${other} then exits before ${service} starts.`;
    return `${service} would write to ${r.data} beside ${other}, which is deployed but not in the file. Two databases on the same data corrupt it. ${rename} If they are meant to share it, set x-baton.shares_data: true on ${r.service}.`;
  },

  "no-common-node": (r: { services: string[] }) =>
    `${r.services.join(", ")} share a network, but no one node can run them all. To let networks span nodes: baton network enable`,
  "constraints-unmet": (r: Facts<"service" | "constraints"> & { hasLocalImage: boolean }) =>
    `No node${r.hasLocalImage ? " that has its image" : ""} meets the constraints of ${r.service} (${r.constraints}). See: baton node ls`,
  "data-node-excluded": (r: Facts<"service" | "node" | "constraints">) =>
    `${r.service} has its data on ${r.node}, which does not meet its constraints (${r.constraints}). Change them, or that node's labels.`,
  "data-node-lacks-image": (r: Facts<"service">) =>
    `The node with the data of ${r.service} lacks its image. See: baton node ls`,
  /** `pruned` is set if other services take up room. It lists those that the release removes. */
  "no-room": (
    r: Facts<"service" | "room" | "shortage"> & { tasks: number; isOnOneNode: boolean; pruned?: string[] },
  ) => {
    const where = r.isOnOneNode ? "its bridge network keeps it on one node, which has" : "its nodes have";
    const leaving = r.pruned?.length
      ? ` ${r.pruned.join(", ")} would be pruned only after success: scale to 0 first.`
      : "";
    return `${r.service} needs ${plural(r.tasks, "task")}, but ${where} room for ${r.room}, because of ${r.shortage}.${r.pruned ? ` Other services take up the rest.${leaving}` : ""} Ask for less, or add a node.`;
  },
  "no-room-together": (r: { services: string[]; shortage: string }) =>
    `${r.services.join(", ")} do not fit on their nodes together, because of ${r.shortage}. Ask for less, or add a node.`,
  "no-room-to-start-first": (r: Facts<"service" | "shortage">) =>
    `${r.service} is start-first, but no node has room for a new task beside the old ones, because of ${r.shortage}. Use stop-first, reserve less, or add a node.`,
  deadlock: (r: Facts<"service" | "shortage"> & { others: string[] }) =>
    `${r.service} needs ${r.shortage}, held by the running tasks of ${r.others.join(", ")}, which cannot be replaced first: the services would wait for one another. Free it in a deploy of its own, then deploy this.`,

  "engine-already-added": (r: Facts<"node">) => `That engine is already the node ${r.node}.`,
  "node-name-taken": (r: Facts<"node">) => `Another engine is already the node ${r.node}. Choose another name.`,
  "node-has-data": (r: { node: string; services: string[] }) =>
    `${r.node} has the data of ${r.services.join(", ")}. Move it with: baton node drain --move-volumes ${r.node}. With --force they start again elsewhere, with empty volumes.`,
  "volume-on-several-nodes": (r: { name: string; nodes: string[] }) =>
    `${firstOf(r.nodes, ", ")} each have a volume ${r.name}. Choose one with --node.`,
  "volume-only-old-copy": (r: Facts<"name" | "node">) =>
    `Only an old copy of ${r.name} was found, on ${r.node}. To save that: baton volume backup --node ${r.node} ${r.name} FILE`,
  "volume-busy": (r: Facts<"name" | "kind">) =>
    `A ${r.kind} of ${r.name} is under way. Wait for it, or end it with: baton volume cancel ${r.name}`,
  "volume-in-use": (r: { name: string; services: string[] }) =>
    `${r.name} has no old copy, and is mounted by ${firstOf(r.services, ", ")}. Remove the stack first, or deploy it without the volume.`,
  "volume-not-possible": (r: Facts<"kind" | "name" | "cause">) =>
    `The ${r.kind} of ${r.name} is not possible: ${r.cause}.`,
  "too-late-to-cancel": (r: Facts<"name" | "kind">) =>
    `The ${r.kind} of ${r.name} has taken effect, so it cannot be cancelled.`,
  "node-has-tasks": (r: { node: string; services: string[]; isReady: boolean }) =>
    `${r.node} has tasks of ${plural(r.services.length, "service")} (${r.services.join(", ")}). ${r.isReady ? `Run baton node drain ${r.node} first` : "Bring it back and drain it"}, or pass --force.`,
  "node-has-images": (r: Facts<"node" | "cause">) =>
    `${r.node} may have the only copy of images or project files that kept releases need. ${r.cause} Run the command again, or pass --force to give them up.`,
  "no-ready-node": () => "No node is ready. Add one with: baton node add NAME ENDPOINT",
  "secret-exists": (r: Facts<"name">) => `The secret ${r.name} exists with another value. Pass --replace to change it.`,
  "token-exists": (r: Facts<"name">) => `The token ${r.name} exists. Revoke it, or choose another name.`,
  "too-many-tokens": (r: Facts<"limit">) => `There are ${r.limit} tokens. Revoke one.`,
  "store-in-use": (r: { stacks: string[] }) =>
    `This Redis is in use: it has the stacks ${r.stacks.join(", ")}. Restore into an empty one. Nothing was changed.`,
};

/** Something that the request needs is missing. */
const unavailable = {
  "worker-outdated": (r: Facts<"feature" | "problem" | "fix">) =>
    `${r.problem} It would get ${r.feature} wrong, so nothing was changed. ${r.fix}`,
  "volume-node-away": (r: Facts<"name" | "node">) =>
    `${r.name} is on ${r.node}, which does not answer. See: baton node ls`,
  "volume-operation-failed": (r: { problem: string }) => r.problem,
  "no-nodes": () =>
    "There is no node to run on. Start Docker where the worker runs, or add one: baton node add NAME ENDPOINT",
  "no-node-answers": () => "No node answers. Check that Docker is running on them: baton node ls",
  "image-not-found": ({ image, cause = "no node answered" }: { image: string; cause?: string; images?: string[] }) =>
    cause.includes(image) ? cause : `The image ${image} was not found: ${cause}`,
  "images-wanted": (r: { images: string[] }) =>
    `${firstOf(r.images, ", ")} came from a client, which may have a newer one. Ship it, or deploy without canShip to keep what runs.`,
  "shipping-interrupted": (r: Facts<"name" | "node" | "cause">) =>
    `Shipping ${r.name} to ${r.node} was interrupted: ${r.cause}`,
  "shipping-refused": (r: Facts<"name" | "node" | "cause">) =>
    `${r.name} could not be shipped to ${r.node}: ${r.cause}`,
  "node-disk-full": (r: Facts<"name" | "node">) =>
    `${r.name} could not be shipped to ${r.node}, since its disk is full. Nothing was deployed. Free some space there, or drain it: baton node drain ${r.node}`,
  "image-not-pullable": (r: Facts<"image" | "nodes" | "cause">) =>
    `${r.image} is not on ${r.nodes} and cannot be pulled: ${r.cause}. Deploy again once it can, or load the image there. To run only on the nodes that have it, set pull_policy: never.`,
  "secret-missing": (r: Facts<"name">) =>
    `The external secret or config ${r.name} does not exist. Create it with: baton secret create ${r.name} FILE`,
  "settings-unchecked": (r: Facts<"kind" | "name" | "node"> & { restores?: number }) =>
    `The settings of the ${r.kind} ${r.name} have changed, and ${r.node}, which may still have the old one, does not answer. ${r.restores ? "Roll back" : `Give the ${r.kind} a new name, or deploy`} once that node is back.`,
  "task-node-away": (r: Facts<"node" | "state">) => `The task is on the node ${r.node}, which is ${r.state}.`,
  "host-unresolved": (r: Facts<"host">) =>
    `Baton's API cannot resolve ${r.host}. Check the name, or use an IP address.`,
  "engine-unusable": (r: { problem: string }) => r.problem,
  "engine-not-linux": (r: Facts<"os">) => `That engine runs ${r.os} containers. Baton needs one for Linux.`,
  "state-too-large": (r: Facts<"limit">) => `The state is over ${r.limit} MiB. Back up Redis's own files instead.`,
  "backup-key-missing": () =>
    "The backup's secrets were encrypted with a key that this Baton does not have. Restart it with the old BATON_SECRET_KEY, or with the old file secret-key in its data folder. If the key is lost, pass --without-secrets.",
};

const forbidden = {
  "volume-needs-admin": (r: Facts<"token" | "name">) =>
    `No service of the token ${r.token} mounts ${r.name}, and it is not a plain volume of its stack. That takes an admin.`,
  "grants-missing": (r: { token: string; services: string[]; grants: string[]; isExec?: boolean }) =>
    `The token ${r.token} may not run ${r.isExec ? "commands in " : ""}${firstOf(r.services, ", ")}. That takes an admin, or a token that also has: ${firstOf([...new Set(r.grants)].map(asFlag), " ")}`,
  "foreign-shipment": (r: Facts<"service" | "pin">) =>
    `${r.service} names ${r.pin}, which was not shipped for that use in this stack. Ship it for this stack.`,
  "foreign-service-name": (r: Facts<"service">) =>
    `The name ${r.service} belongs to another stack. Rename the service.`,
};

/** By kind, which decides the HTTP status, and then by code. Both are part of the API. */
const byKind = { invalid, "not-found": notFound, conflict, unavailable, forbidden };
const sentences = { ...invalid, ...notFound, ...conflict, ...unavailable, ...forbidden };

type Sentences = typeof sentences;
export type RefusalCode = keyof Sentences;
type CodeAndFacts = { [Code in RefusalCode]: [code: Code, ...facts: Parameters<Sentences[Code]>] }[RefusalCode];

export class RefusedError extends Error {
  readonly refusal: Refusal;

  constructor(...[code, facts]: CodeAndFacts) {
    super(sentences[code](facts as never));
    const kind = (Object.keys(byKind) as Refusal["kind"][]).find((one) => code in byKind[one])!;
    const name = kind === "not-found" && facts && "name" in facts ? `${facts.name}` : undefined;
    this.refusal = {
      kind,
      message: this.message,
      details: { code, name, ...(facts && "images" in facts && { images: facts.images }) },
    };
  }
}
