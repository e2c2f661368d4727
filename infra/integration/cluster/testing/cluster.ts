import {
  appImage,
  appService,
  type Baton,
  freePort,
  History,
  localEngine,
  startHost,
  succeeds,
  type TestEngine,
  Traffic,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { onTestFinished } from "vitest";
import { followProgress } from "../../../images/local-image.ts";

/** A Compose service that runs the test app. `update` is `deploy.update_config`, with a short `monitor`. */
export function app(settings, { replicas, update, on, deploy, ...keys }: any = {}) {
  const placement = on && { constraints: [`node.hostname == ${on.name}`] };
  return appService(settings, {
    pull_policy: "never",
    deploy: { replicas, placement, update_config: { monitor: "100ms", ...update }, ...deploy },
    ...keys,
  });
}

/** A host with a copy of the test app's image. One built there would have another id, and so be another image. */
export async function startAppHost(options?) {
  const [host, { docker }, image] = await Promise.all([startHost(options), localEngine(), appImage()]);
  await followProgress(await host.docker.loadImage(await docker.getImage(image).get()));
  return host;
}

/** Asks the API, which costs far less than a command at each look. */
export function untilNode(baton: Baton, { name }: TestEngine, state: string) {
  return until(`${name} to be ${state}`, async () => {
    const nodes: any = await (await baton.api("/v1/nodes")).json();
    return nodes.find((node) => node.name === name && node.state === state);
  });
}

export const enginesOf = (lives) => lives.map(({ engine }) => engine).toSorted();

/** One test's stack, with a port for it and the engines' record of its containers. It is removed after the test. */
export async function openStack(baton: Baton, engines: TestEngine[]) {
  const [name, port, history] = [uniqueName("stack"), await freePort(), await History.record(...engines)];
  const clients: Traffic[] = [];
  const owner = (service?: string) => (service ? `${name}_${service}` : name);
  const read = (what: "created" | "started" | "running") => async (service?: string) => {
    await history.caughtUp();
    return history[what](owner(service));
  };
  onTestFinished(async () => {
    await Promise.all(clients.map((client) => client.stop()));
    await baton.api(`/v1/stacks/${name}`, { method: "DELETE" });
  });
  return {
    name,
    port,
    history,
    created: read("created"),
    started: read("started"),
    running: read("running"),
    attempt: (content, ...flags: string[]) => baton.deploy(name, content, ...flags),
    deploy: (content, ...flags: string[]) => succeeds(baton.deploy(name, content, ...flags)),
    traffic(options?) {
      clients.push(new Traffic(port, options));
      return clients.at(-1)!;
    },
    untilStarted: (count: number, service?: string) =>
      until(`${count} containers of ${owner(service)} to start`, () => history.started(owner(service)).length >= count),
    /** Waits until `baton why` has a reason that matches. */
    untilReason: (service: string, reason: RegExp) =>
      until(`${owner(service)} to say ${reason}`, async () =>
        reason.test(await (await baton.api(`/v1/services/${owner(service)}/why`)).text()),
      ),
  };
}

/** Waits until each of these containers has answered one of the client's requests. */
export const untilAnswering = (traffic: Traffic, lives) =>
  until("each container to answer", () => lives.every(({ id }) => traffic.containers.has(id)));

/** Runs a shell command in a container, and returns what it printed. */
export async function shell({ docker }: TestEngine, id: string, script: string) {
  const exec = await docker
    .getContainer(id)
    .exec({ Cmd: ["sh", "-c", script], AttachStdout: true, AttachStderr: true });
  const frames: Buffer[] = [];
  const output = { write: (chunk: Buffer) => frames.push(chunk) };
  const stream = await exec.start({});
  docker.modem.demuxStream(stream, output as any, output as any);
  await new Promise((resolve) => stream.on("end", resolve));
  return Buffer.concat(frames).toString().trim();
}
