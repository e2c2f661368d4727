import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appService,
  freePort,
  healthcheck,
  History,
  idsOf,
  localEngine,
  scratchFolder,
  startBaton,
  succeeds,
  Traffic,
  uniqueName,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { expect, test as base } from "vitest";

/** A stack with one service, `web`, that runs the test app behind a port of its own. */
export class Stack {
  readonly name = uniqueName("stack");
  readonly service = `${this.name}_web`;
  readonly #traffic: Traffic[] = [];

  private constructor(
    readonly baton,
    readonly history: History,
    readonly port: number,
  ) {}

  static async on(baton) {
    await appImage();
    return new Stack(baton, await History.record(await localEngine()), await freePort());
  }

  /** `update` is `deploy.update_config`, whose `monitor` is short unless given. Other keys are Compose's own. */
  services(settings, { replicas, update, deploy, ...keys }: any = {}) {
    const configs = { update_config: { monitor: "1s", ...update }, rollback_config: { ...update, monitor: "1s" } };
    delete configs.rollback_config.failure_action;
    return { web: appService(settings, { port: this.port, deploy: { replicas, ...configs, ...deploy }, ...keys }) };
  }

  attempt(settings, keys?, ...flags: string[]) {
    return this.baton.deploy(this.name, this.services(settings, keys), ...flags);
  }

  deploy(settings, keys?, ...flags: string[]) {
    return succeeds(this.attempt(settings, keys, ...flags));
  }

  scale(count: number, ...flags: string[]) {
    return succeeds(this.baton.cli("scale", ...flags, `${this.service}=${count}`));
  }

  traffic(options?) {
    this.#traffic.push(new Traffic(this.port, options));
    return this.#traffic.at(-1)!;
  }

  async started(version?: string) {
    await this.history.caughtUp();
    return this.history.started(this.name).filter((life) => !version || life.version === version);
  }

  async running() {
    await this.history.caughtUp();
    return this.history.running(this.name);
  }

  untilStarted(version: string, count = 1) {
    const started = () => this.history.started(this.name).filter((life) => life.version === version);
    return until(`${count} of ${version} to start`, () => started().length >= count && started());
  }

  untilRunning(...versions: string[]) {
    const running = () => this.history.running(this.name);
    return until(`${versions.join()} to run`, () => versionsOf(running()).join() === versions.join() && running());
  }

  async get(path: string): Promise<any> {
    return (await this.baton.api(`/v1/${path}`)).json();
  }

  async preview(kind: string, body = {}): Promise<any> {
    return (await this.baton.api(`/v1/stacks/${this.name}/${kind}/plan`, { method: "POST", body })).json();
  }

  /** Makes a change, and compares each service's counts in its plan with the engine's events. */
  async expectAsPlanned<Result>(plan, change: () => Promise<Result>): Promise<Result> {
    const [before, known] = [idsOf(await this.running()), idsOf(await this.started())];
    const result = await change();
    await this.history.caughtUp();
    expect(plan).not.toEqual([]);
    for (const { service, tasks } of plan) {
      const lives = this.history.started(service);
      const ran = lives.filter(({ id }) => before.includes(id));
      const keep = ran.filter(({ exitedAt }) => exitedAt === undefined).length;
      const start = lives.filter(({ id }) => !known.includes(id)).length;
      expect({ service, ...tasks }).toEqual({ service, start, stop: ran.length - keep, keep });
    }
    return result;
  }

  /** Kills the container in a slot behind Baton's back. */
  async crashSlot(slot: number) {
    const victim = (await this.running()).find(({ name }) => name.startsWith(`${this.service}.${slot}.`))!;
    await (await localEngine()).docker.getContainer(victim.id).kill();
    return victim;
  }

  async stopTraffic() {
    await Promise.all(this.#traffic.map((traffic) => traffic.stop()));
  }
}

/** A file that the app can see appear, to make later containers of an unchanged release misbehave. */
export function fuse() {
  const folder = scratchFolder("fuse");
  chmodSync(folder, 0o755);
  return { path: "/fuse/blown", volumes: [`${folder}:/fuse:ro`], blow: () => writeFileSync(join(folder, "blown"), "") };
}

/** Fails a sick container within seconds. */
export const strictCheck = healthcheck({ interval: "1s", timeout: "5s", retries: 2, start_period: "4s" });

let shared;

/** Gives each test a stack of its own on one Baton that the file's tests share. */
export const test = base.extend<{ stack: Stack }>({
  stack: async ({ task: _task }, use) => {
    const stack = await Stack.on(await (shared ??= startBaton()));
    await use(stack);
    await stack.stopTraffic();
    await stack.baton.cli("rm", "--detach", stack.name);
  },
});
