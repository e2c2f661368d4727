import { atEnd, type Host, sealed, startHost } from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { type Engine, openEngine, type SwarmInvitation } from "../index.ts";
import { eventually, networkRequest } from "../testing/contract.ts";
import { endTask, shell, shellImage, startTask } from "../testing/shell-image.ts";

interface Member {
  host: Host;
  engine: Engine;
  image: string;
}

async function member(): Promise<Member> {
  const host = await startHost();
  const engine = openEngine(host.endpoint);
  atEnd(() => engine.close());
  return { host, engine, image: await shellImage(host) };
}

const nth = (first: string, offset: number) => first.replace(/\d+$/, (last) => String(Number(last) + offset));

describe.runIf(sealed)("two engines in a swarm", () => {
  let manager: Member;
  let worker: Member;
  let invitation: SwarmInvitation;
  const join = (to: SwarmInvitation) =>
    worker.engine.joinSwarm(to, { advertiseAddress: worker.host.address, manager: false });

  beforeAll(async () => {
    [manager, worker] = await Promise.all([member(), member()]);
    invitation = await manager.engine.leadSwarm(manager.host.address);
    await join(invitation);
  });

  test("leading and joining can be repeated, and another swarm is refused", async () => {
    expect(await manager.engine.leadSwarm(manager.host.address)).toEqual(invitation);
    await join(invitation);
    expect([(await manager.engine.facts()).swarm, (await worker.engine.facts()).swarm]).toEqual(["manager", "worker"]);
    await expect(join({ ...invitation, managerAddress: `${worker.host.address}:2377` })).rejects.toThrow(
      "another swarm",
    );
    await expect(worker.engine.leadSwarm(worker.host.address)).rejects.toThrow("does not manage");
  });

  test("a task on a worker is reached across an overlay, by a name that comes and goes", async () => {
    const wanted = networkRequest("shop_default", { kind: "overlay", stack: "shop" });
    const [overlay, again] = await Promise.all([1, 2].map(() => manager.engine.ensureNetwork(wanted)));
    expect(again).toEqual(overlay);
    expect(await worker.engine.inspectNetwork("shop_default")).toBeUndefined();
    await expect(worker.engine.ensureNetwork(wanted)).rejects.toThrow("made on a manager");

    const at = (offset: number) => ({
      network: "shop_default",
      address: nth(overlay!.assignable!.first, offset),
      aliases: [],
    });
    await worker.engine.ensureNetwork(networkRequest("edge", { kind: "edge" }));
    const attachments = [{ network: "edge", aliases: [] }, at(0)];
    const server = await startTask(worker.engine, { image: worker.image }, { attachments });
    // Unknown names are passed on to a resolver that is not there, and fail at once.
    const options = { dns: ["127.0.0.1"], dnsOptions: ["timeout:1", "attempts:1"] };
    const client = await startTask(manager.engine, { image: manager.image, options }, { attachments: [at(1)] });
    const resolve = () => shell(manager.engine, client, "getent ahostsv4 web");

    for (let round = 0; round < 3; round++) {
      await worker.engine.setAttachment(server, { ...at(0), aliases: ["web"] });
      await eventually(async () => expect(await resolve()).toContain(at(0).address));
      // Nothing listens, so a refusal is the other host's answer.
      await eventually(async () =>
        expect(await shell(manager.engine, client, "</dev/tcp/web/80")).toContain("refused"),
      );
      await worker.engine.setAttachment(server, at(0));
      await eventually(async () => expect(await resolve()).toBe(""));
    }

    await endTask(manager.engine, client);
    await manager.engine.removeNetworks("shop");
    await worker.engine.removeNetworks("shop");
    expect(await manager.engine.inspectNetwork("shop_default")).toBeDefined();
    await endTask(worker.engine, server);
    await eventually(async () => {
      await manager.engine.removeNetworks("shop");
      expect(await manager.engine.inspectNetwork("shop_default")).toBeUndefined();
    });
  });

  test("names move although the host drops the overlay whenever its last task leaves", async () => {
    const { name, assignable } = await manager.engine.ensureNetwork(
      networkRequest("lonely", { kind: "overlay", stack: "lonely" }),
    );
    await worker.engine.ensureNetwork(networkRequest("edge", { kind: "edge" }));
    await Promise.all(
      [0, 1].map(async (offset) => {
        const attachment = { network: name, address: nth(assignable!.first, offset), aliases: [] };
        const attachments = [{ network: "edge", aliases: [] }, attachment];
        const id = await startTask(worker.engine, { image: worker.image }, { attachments });
        for (let round = 0; round < 5; round++) {
          await worker.engine.setAttachment(id, { ...attachment, aliases: [`name${round}`] });
          const { NetworkSettings } = await worker.host.docker.getContainer(id).inspect();
          expect(NetworkSettings.Networks[name]).toMatchObject({ IPAddress: attachment.address });
        }
        await endTask(worker.engine, id);
      }),
    );
    // No try that failed has left a claim on it.
    await eventually(async () => {
      await manager.engine.removeNetworks("lonely");
      expect(await manager.engine.inspectNetwork(name)).toBeUndefined();
    });
  });

  test("a replacement takes over its predecessor's address at once, on either host", async () => {
    const { name, assignable } = await manager.engine.ensureNetwork(networkRequest("relay", { kind: "overlay" }));
    const attachments = [{ network: name, address: assignable!.first, aliases: [] }];
    for (const { engine, image } of [worker, worker, manager, manager, worker]) {
      const id = await startTask(engine, { image }, { attachments });
      await engine.setAttachment(id, { ...attachments[0]!, aliases: ["db"] });
      expect((await engine.inspectContainer(id))!.attachments).toEqual([{ ...attachments[0], aliases: ["db"] }]);
      await endTask(engine, id);
    }
  });
});
