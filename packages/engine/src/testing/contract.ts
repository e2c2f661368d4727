import { Network, Template } from "@baton/core";
import { beforeAll, describe, expect, test, vi } from "vitest";
import type { ContainerEvent, ContainerRequest, Engine, NetworkRequest } from "../engine.ts";

/** An engine under test, and how to make its containers do the few things that the contract needs. */
export interface Subject {
  engine: Engine;
  /** On the engine, and in no registry. */
  image: string;
  uniqueName(word: string): string;
  /** Prints these lines, then runs until SIGTERM and exits with 7. */
  staying(...lines: string[]): string[];
  exiting(code: number): string[];
  /** A health check that prints `output` and exits with `code`. */
  check(output: string, code: number): string[];
  hangingCheck: string[];
}

export const eventually = <T>(look: () => Promise<T> | T) => vi.waitFor(look, { timeout: 60_000, interval: 25 });

export const networkRequest = (name: string, more: Partial<NetworkRequest> = {}, settings = {}): NetworkRequest => ({
  network: Network.parse({ name, ...settings }),
  stack: name,
  kind: "bridge",
  pool: "10.208.0.0/12",
  avoid: [],
  ...more,
});

export function containerRequest(
  name: string,
  template: object,
  more: Partial<ContainerRequest> = {},
): ContainerRequest {
  return {
    name,
    template: Template.parse(template),
    labels: { [name]: "yes" },
    attachments: [],
    contents: {},
    ...more,
  };
}

/** What every implementation of `Engine` must do. */
export function engineContract(setUp: () => Promise<Subject>): void {
  let subject: Subject;
  let engine: Engine;
  beforeAll(async () => {
    subject = await setUp();
    engine = subject.engine;
  });

  const request = (template = {}, more = {}) =>
    containerRequest(
      subject.uniqueName("task"),
      { image: subject.image, command: subject.staying("up"), ...template },
      more,
    );
  const network = (more = {}) => engine.ensureNetwork(networkRequest(subject.uniqueName("net"), more));
  const inspect = async (id: string) => (await engine.inspectContainer(id))!;
  const exited = (id: string) => eventually(async () => expect((await inspect(id)).status).toBe("exited"));
  async function running(wanted = request()) {
    const id = await engine.createContainer(wanted);
    await engine.startContainer(id);
    await eventually(async () => expect((await engine.readLogs(id, { tail: 9 })).lines).toContain("up"));
    return id;
  }

  test("it describes itself", async () => {
    await engine.ping();
    const facts = await engine.facts();
    expect(facts).toMatchObject({ os: "linux", apiVersion: expect.stringMatching(/^1\.\d\d$/) });
    expect(Math.min(facts.nanoCpus, facts.memoryBytes, await engine.startedAt())).toBeGreaterThan(0);
  });

  describe("images", () => {
    test("a local image is pinned, and can be ensured by its pin", async () => {
      const lookup: any = await engine.lookUpImage(subject.image, { localOnly: true });
      expect(lookup).toEqual({
        found: "local",
        pinned: expect.stringMatching(/^sha256:[0-9a-f]{64}$/),
        fingerprint: expect.any(String),
      });
      expect(await engine.ensureImage(lookup.pinned, {})).toEqual({ volumePaths: [] });
    });

    test("one that is kept, guarded and released, each twice, stays under its own name", async () => {
      const { pinned, fingerprint }: any = await engine.lookUpImage(subject.image, { localOnly: true });
      for (const step of ["keepImage", "guardImage", "unguardImage", "releaseImage"] as const) {
        await engine[step](pinned);
        await engine[step](pinned);
        await engine[step](`sha256:${"0".repeat(64)}`);
      }
      expect(await engine.findImage(pinned)).toEqual({ fingerprint });
      expect(await engine.findImage(`sha256:${"0".repeat(64)}`)).toBeUndefined();
    });

    test.each(["missing:1", "Upper/Case", "a/../../containers/json?x="])("%s is found nowhere", async (image) => {
      const lookup = await engine.lookUpImage(image, { localOnly: true });
      expect(lookup).toEqual({ found: "nowhere", message: expect.stringContaining(image) });
    });

    test("an id that is not there is refused", async () => {
      const image = `sha256:${"0".repeat(64)}`;
      const refusal = { kind: "refused", message: expect.stringContaining("is not on this engine") };
      await expect(engine.ensureImage(image, {})).rejects.toMatchObject(refusal);
      await expect(engine.createContainer(request({ pinnedImage: image }))).rejects.toMatchObject(refusal);
    });
  });

  describe("containers", () => {
    test("one goes from created to running to exited to gone", async () => {
      const wanted = request({ labels: { own: "1" } });
      const id = await engine.createContainer(wanted);
      expect(await inspect(wanted.name)).toMatchObject({
        id,
        status: "created",
        startedAt: undefined,
        exitCode: undefined,
      });
      await running(wanted);
      const labels = expect.objectContaining({ own: "1", [wanted.name]: "yes" });
      expect(await engine.listContainers(wanted.name)).toMatchObject([{ id, status: "running", labels }]);
      expect(await engine.removeContainer(id)).toBe(false);

      await engine.signalContainer(id, (await inspect(id)).stopSignal);
      await exited(id);
      expect(await inspect(id)).toMatchObject({ exitCode: 7, outOfMemory: false, finishedAt: expect.any(Number) });
      await engine.signalContainer(id, "SIGKILL");
      expect(await Promise.all([engine.removeContainer(id), engine.removeContainer(id)])).toEqual([true, true]);
      expect(await engine.inspectContainer(id)).toBeUndefined();
      await engine.signalContainer(id, "SIGKILL");
      await expect(engine.startContainer(id)).rejects.toMatchObject({ kind: "refused" });
    });

    test("a repeated start never runs it twice", async () => {
      const id = await engine.createContainer(request({ command: subject.exiting(3) }));
      await engine.startContainer(id);
      await exited(id);
      const first = await inspect(id);
      await engine.startContainer(id);
      expect(await inspect(id)).toEqual({ ...first, exitCode: 3 });
    });

    test("racing and repeated creates make one container, on all its networks", async () => {
      const names = [(await network()).name, (await network()).name];
      const wanted = request({}, { attachments: names.map((name) => ({ network: name, aliases: [] })) });
      const ids = await Promise.all([1, 2, 3, 4].map(() => engine.createContainer(wanted)));
      expect(new Set([...ids, await running(wanted), await engine.createContainer(wanted)]).size).toBe(1);
      expect((await inspect(wanted.name)).attachments.map((each) => each.network).toSorted()).toEqual(names.toSorted());
    });

    test("a stranger's container of the same name is not taken over", async () => {
      const wanted = request();
      await engine.createContainer({ ...wanted, labels: {} });
      await expect(engine.createContainer(wanted)).rejects.toThrow("Baton did not make");
    });

    test("a missing external volume is refused", async () => {
      const mounts = [{ type: "volume", source: subject.uniqueName("data"), target: "/data", external: true }];
      await expect(engine.createContainer(request({ mounts }))).rejects.toThrow("docker volume create");
    });

    test("routed ports are published on the given address alone, and a listing shows where it is reached", async () => {
      const attachments = [{ network: (await network({ kind: "edge" })).name, aliases: [] }];
      const wanted = request({ routedPorts: [80] }, { attachments, publishOn: "127.0.0.1" });
      const details = await inspect(await running(wanted));
      expect(details.publishedPorts).toEqual({ 80: [{ address: "127.0.0.1", port: expect.any(Number) }] });
      const [listed] = await engine.listContainers(wanted.name);
      expect(listed!.publishedPorts).toEqual(details.publishedPorts);
      expect(listed!.attachments).toEqual([
        { network: attachments[0]!.network, address: details.attachments[0]!.address },
      ]);
    });

    test("a check passes, fails, times out, and fails once the container has exited", async () => {
      const id = await running();
      expect(await engine.runCheck(id, subject.check("fine", 0), 60_000)).toEqual({ passed: true, output: "fine" });
      expect(await engine.runCheck(id, subject.check("sick", 1), 60_000)).toEqual({ passed: false, output: "sick" });
      const slow = await engine.runCheck(id, subject.hangingCheck, 300);
      expect(slow).toEqual({ passed: false, output: "the health check took longer than 0.3 s" });
      await engine.signalContainer(id, "SIGKILL");
      await exited(id);
      expect((await engine.runCheck(id, subject.check("fine", 0), 60_000)).passed).toBe(false);
    });

    test("a paused one counts as running, and is thawed for its signal", async () => {
      const id = await running();
      const { startedAt } = await inspect(id);
      expect(startedAt).toBeGreaterThan(0);
      for (const paused of [true, true, false, false, true]) {
        await engine.setPaused(id, paused);
        expect(await inspect(id)).toMatchObject({ status: paused ? "paused" : "running", startedAt });
      }
      expect(await engine.removeContainer(id)).toBe(false);
      await engine.signalContainer(id, "SIGTERM");
      await exited(id);
      await engine.setPaused(id, true);
      expect(await inspect(id)).toMatchObject({ status: "exited", exitCode: 7 });
    });

    test("CPU time is known while it runs", async () => {
      const id = await running();
      expect(await engine.cpuTimeMs(id)).toBeGreaterThanOrEqual(0);
      await engine.signalContainer(id, "SIGKILL");
      await exited(id);
      expect(await engine.cpuTimeMs(id)).toBeUndefined();
    });

    test("logs are read from the end, and from a cursor", async () => {
      const id = await running(request({ command: subject.staying("one", "zwei ü", "up") }));
      const { lines, cursor } = await engine.readLogs(id, { tail: 2 });
      expect(lines).toEqual(["zwei ü", "up"]);
      expect(await engine.readLogs(id, { tail: 9, cursor })).toEqual({ lines: [], cursor });
    });

    test("health, exit and removal are reported, for the watched label alone", async () => {
      const check = subject.check("sick", 1);
      const wanted = request({ healthcheck: { test: check, intervalMs: 200, retries: 1 } });
      const events: ContainerEvent[] = [];
      const stop = new AbortController();
      const { ended } = await engine.watchContainers(wanted.name, (event) => events.push(event), stop.signal);
      await engine.removeContainer(await engine.createContainer(request()));
      const id = await running(wanted);
      await eventually(() => expect(events).toHaveLength(1));
      const healthcheck = { test: check, intervalMs: 200, retries: 1, timeoutMs: 30_000, startPeriodMs: 0 };
      expect(await inspect(id)).toMatchObject({ health: "unhealthy", healthOutput: "sick", healthcheck });
      expect(await engine.listContainers(wanted.name)).toMatchObject([{ health: "unhealthy" }]);

      await engine.signalContainer(id, "SIGKILL");
      await exited(id);
      await engine.removeContainer(id);
      const expected = ["health", "die", "destroy"].map((action) => ({ id, action, labels: wanted.labels }));
      await eventually(() => expect(events).toMatchObject(expected));
      stop.abort();
      await ended;
    });
  });

  describe("networks", () => {
    test("racing callers get one network, with addresses to hand out", async () => {
      const wanted = networkRequest(subject.uniqueName("net"));
      const all = await Promise.all([1, 2, 3, 4].map(() => engine.ensureNetwork(wanted)));
      const details = await engine.inspectNetwork(wanted.network.name);
      expect(all).toEqual([details, details, details, details]);
      expect(details).toMatchObject({ driver: "bridge", assignable: { count: 766 } });
    });

    test("a missing external network is refused", async () => {
      const wanted = networkRequest(subject.uniqueName("net"), {}, { external: true });
      await expect(engine.ensureNetwork(wanted)).rejects.toThrow("docker network create");
    });

    test("aliases come and go while the address stays", async () => {
      const { name, assignable } = await network();
      const bare = { network: name, address: assignable!.first, aliases: [] };
      const id = await running(request({}, { attachments: [bare] }));
      const { startedAt } = await inspect(id);
      for (const aliases of [["web", "tasks.web"], ["web", "tasks.web"], []]) {
        await engine.setAttachment(id, { ...bare, aliases });
        expect(await inspect(id)).toMatchObject({ attachments: [{ ...bare, aliases }], startedAt });
      }
      expect((await engine.inspectNetwork(name))!.inUse).toEqual([bare.address]);
    });

    test("one bridge of a stack is removed by its name", async () => {
      const stack = subject.uniqueName("stack");
      const all = [await network({ stack }), await network({ stack }), await network()];
      for (const { name } of [all[0]!, all[2]!]) await engine.removeBridge(stack, name);
      const left = await Promise.all(all.map(({ name }) => engine.inspectNetwork(name)));
      expect(left).toEqual([undefined, all[1], all[2]]);
    });

    test("a stack's networks are removed, but for one that a container yet to start uses", async () => {
      const stack = subject.uniqueName("stack");
      const [used, unused, foreign] = [await network({ stack }), await network({ stack }), await network()];
      await engine.createContainer(request({}, { attachments: [{ network: used.name, aliases: [] }] }));
      await engine.removeNetworks(stack);
      const left = await Promise.all([used, unused, foreign].map(({ name }) => engine.inspectNetwork(name)));
      expect(left.map((each) => each?.name)).toEqual([used.name, undefined, foreign.name]);
    });
  });
}
