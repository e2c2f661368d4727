import { fileURLToPath } from "node:url";
import { plural } from "@baton/core";
import manifest from "../../../../package.json" with { type: "json" };
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { warnIfOverridden } from "../commands/context.ts";
import { printFindings } from "../commands/doctor.ts";
import { readContexts, writeContexts } from "../contexts/file.ts";
import { selectContext } from "../contexts/select.ts";

import { parseSshUrl, type SshAddress, sshUrl } from "../ssh/address.ts";
import { print, warn } from "../terminal/output.ts";
import { type Build, readBuild } from "./build.ts";
import { contextNameFor, withContext } from "./context-name.ts";
import { apiOf, dataFolderOf, readFacts } from "./facts.ts";
import { activateStep, type Step, uploadSteps } from "./install.ts";
import { checkJoinAddress, planJoin, prepareJoin, type Probed } from "./join.ts";
import { clientNode } from "./node-runtime.ts";
import { type Plan, planSetup } from "./plan.ts";
import { isApiReady, isNodeReady, settledFindings } from "./readiness.ts";
import { openHost } from "./remote-host.ts";

export interface SetupOptions {
  name?: string;
  /** Given with `--join`. */
  address?: string;
  dryRun?: boolean;
  allowDowngrade?: boolean;
}

interface Work {
  probed: Probed;
  plan: Plan;
  build: Build;
  env: NodeJS.ProcessEnv;
}

async function probe(address: SshAddress): Promise<Probed> {
  const host = await openHost(address);
  return { host, facts: readFacts(await host.run("probe")) };
}

function doctorStep(cluster: () => NodeJS.ProcessEnv): Step {
  return {
    title: "Check the cluster with baton doctor",
    run: async () => printFindings(await settledFindings(cluster())),
  };
}

/** For a host with the API: the first of a cluster, or one that already runs it. */
function serverSteps({ probed, plan, build, env }: Work, address: SshAddress, name: string): Step[] {
  const { host, facts } = probed;
  const url = sshUrl({ ...address, api: apiOf(facts).origin });
  let token = facts.settings.BATON_TOKEN;
  const save = async (): Promise<void> => {
    token ||= (await host.run("read_token", [dataFolderOf(facts)])).file("token").trim();
    const contexts = withContext(readContexts(env), { name, url, token });
    writeContexts(env, contexts);
    if (contexts.current === name) warnIfOverridden(env);
    else warn(`Commands still go to ${contexts.current}. To change that, run: baton context use ${name}`);
  };
  return [
    activateStep(probed, plan, build, { isReady: () => isApiReady(url) }),
    { title: `Save the context ${name}, which reaches the API over ssh`, run: save },
    doctorStep(() => ({ ...env, BATON_URL: url, BATON_TOKEN: token })),
  ];
}

async function joinSteps({ probed, plan, build, env }: Work, cluster: SshAddress, address: string): Promise<Step[]> {
  const first = await probe(cluster);
  const join = await planJoin(first, probed, address, build.version);
  const redis = `${join.redis.host}:${join.redis.port}`;
  let settings = "";
  return [
    {
      title: join.ownRedisUrl
        ? `Copy the settings for the cluster's Redis at ${redis} from ${first.host.name}`
        : `Share the Redis of ${first.host.name} at ${redis}, behind a password`,
      run: async () => (settings = await prepareJoin(first, probed, address, join)),
    },
    activateStep(probed, plan, build, { settings: () => settings, isReady: () => isNodeReady(env, address) }),
    doctorStep(() => env),
  ];
}

/** The cluster of the current context. Joining it takes root on its host, for Redis and the secret key. */
function clusterToJoin(env: NodeJS.ProcessEnv): SshAddress {
  const { url } = selectContext(env);
  const cluster = parseSshUrl(url);
  if (cluster) return cluster;
  const fix = "Set up the first host with baton setup, or choose its context with --context.";
  throw new CliError(`--join needs a cluster that is reached over ssh, and the current one is ${url}.`, 2, fix);
}

/** A host without the API is upgraded as the member of the current context's cluster that it is. */
async function memberSteps(work: Work): Promise<Step[]> {
  const { probed, plan, build, env } = work;
  const address = probed.facts.settings.BATON_NODE_ADDRESS;
  const nodes = await connect(env).nodes();
  if (address && nodes.some((node) => node.address === address)) {
    return [activateStep(probed, plan, build, { isReady: () => isNodeReady(env, address) }), doctorStep(() => env)];
  }
  const fix = "Choose its cluster with --context, or finish adding it with --join and --address.";
  throw new CliError(`${probed.host.name} runs no API, and is not a node of the current context's cluster.`, 2, fix);
}

function describeHost({ host, facts: { os, osVersion, arch, docker, version } }: Probed): string {
  const engine =
    docker &&
    `Docker${docker.version ? ` ${docker.version}` : ""} with ${plural(docker.containers, "running container")}`;
  const parts = [`${os} ${osVersion} on ${arch}`, engine, version && `Baton ${version}`];
  return `${host.name} has ${parts.filter(Boolean).join(", ")}.`;
}

export async function setUp(destination: SshAddress, options: SetupOptions, env: NodeJS.ProcessEnv): Promise<void> {
  const { address, allowDowngrade } = options;
  if (address !== undefined) checkJoinAddress(address);
  const join = address === undefined ? undefined : { address, cluster: clusterToJoin(env) };
  const name = join ? "" : contextNameFor(destination, options.name, readContexts(env));

  const probed = await probe(destination);
  const build = readBuild(fileURLToPath(new URL(".", import.meta.url)), manifest);
  const plan = planSetup(probed.facts, {
    host: probed.host.name,
    build,
    client: clientNode(),
    joinAt: address,
    allowDowngrade,
  });
  const work = { probed, plan, build, env };
  const steps = [
    ...uploadSteps(probed, plan, build, env),
    ...(join
      ? await joinSteps(work, join.cluster, join.address)
      : plan.hasApi
        ? serverSteps(work, destination, name)
        : await memberSteps(work)),
  ];

  print(`${describeHost(probed)} Setup will:`);
  for (const [index, { title }] of steps.entries()) print(`  ${index + 1}. ${title}`);
  for (const warning of plan.warnings) warn(warning);
  if (options.dryRun) return;
  print("");
  for (const [index, step] of steps.entries()) {
    print(`[${index + 1}/${steps.length}] ${step.title}`, "bold");
    await step.run();
  }
  if (!process.exitCode) print(`${probed.host.name} is ready. In a project's folder, run: baton deploy STACK`, "green");
}
