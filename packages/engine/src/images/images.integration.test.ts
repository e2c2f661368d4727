import { atEnd, localEngine, type Registry, sealed, startRegistry, type TestEngine } from "@baton/infra/bed";
import { beforeAll, expect, test } from "vitest";
import { type Engine, openEngine } from "../index.ts";
import { login, startPrivateRegistry } from "../testing/servers.ts";
import { shellImage } from "../testing/shell-image.ts";

let local: TestEngine;
let engine: Engine;
let registry: Registry;

beforeAll(async () => {
  local = await localEngine();
  engine = openEngine(local.endpoint);
  atEnd(() => engine.close());
  registry = await startRegistry();
});

/** Leaves a new image in the registry alone. */
async function publish(name: string, to = registry, credential?: typeof login) {
  const image = await shellImage(local, ["VOLUME /data"]);
  const reference = await to.push(local, image, name, credential);
  await local.docker.getImage(image).remove();
  return reference;
}

const lookUp = (image: string, credential?: typeof login): Promise<any> =>
  engine.lookUpImage(image, { localOnly: false, credential });
const isThere = async (image: string) => (await engine.lookUpImage(image, { localOnly: true })).found === "local";

test("a tag is pinned without a pull, and the pin outlasts a move of the tag", async () => {
  const reference = await publish("moving:1");
  const first = await lookUp(reference);
  expect(first).toEqual({ found: "registry", pinned: expect.stringMatching(/\/moving@sha256:[0-9a-f]{64}$/) });
  expect(await isThere(first.pinned)).toBe(false);

  await publish("moving:1");
  const second = await lookUp(reference);
  expect(second.pinned).not.toBe(first.pinned);
  expect(await lookUp(first.pinned.replace("@", ":1@"))).toEqual(first);
  expect(await engine.ensureImage(first.pinned, {})).toEqual({ volumePaths: ["/data"], wasMissing: true });
  expect([await isThere(first.pinned), await isThere(second.pinned)]).toEqual([true, false]);
});

test("a pull that fails inside a 200 stream is an error, also with an older image of that tag present", async () => {
  const reference = await publish("torn:1");
  await local.docker.getImage(await shellImage(local)).tag({ repo: reference });
  registry.tear(reference);
  const { found, pinned } = await lookUp(reference);
  expect(found).toBe("registry");
  const failure = {
    kind: "refused",
    message: expect.stringMatching(/^Could not pull .*torn.*(unknown blob|not found)/),
  };
  await expect(engine.ensureImage(pinned, {})).rejects.toMatchObject(failure);
});

test("an image that the registry lacks is taken from the engine, or is found nowhere", async () => {
  const reference = (await publish("sibling:1")).replace(/1$/, "2");
  expect(await lookUp(reference)).toEqual({
    found: "nowhere",
    registry: { kind: "missing", what: expect.any(String) },
    message: expect.stringContaining("does not have it"),
  });
  await local.docker.getImage(await shellImage(local)).tag({ repo: reference });
  expect(await lookUp(reference)).toEqual({
    found: "local",
    pinned: (await local.docker.getImage(reference).inspect()).Id,
    fingerprint: expect.any(String),
    registry: { kind: "missing", what: expect.any(String) },
    note: expect.stringContaining("does not have it"),
  });
});

test("a silent registry is given up on for a built image, and a dead one changes no digest", async () => {
  const failing = await startRegistry();
  const reference = await publish("pulled:1", failing);
  const { pinned } = await lookUp(reference);
  await engine.ensureImage(reference, {});
  const built = reference.replace("pulled", "built");
  await local.docker.getImage(await shellImage(local)).tag({ repo: built });

  failing.daemon.signal("SIGSTOP");
  expect(await lookUp(built)).toMatchObject({ found: "local", note: expect.stringContaining("no answer within") });
  await failing.daemon.kill();
  const fallback = await lookUp(reference);
  expect(fallback).toMatchObject({
    found: "local",
    registry: { kind: "unavailable" },
    note: expect.stringContaining("cannot be reached"),
  });
  expect(fallback.pinned.slice(-64)).toBe(pinned.slice(-64));
  expect(await engine.ensureImage(pinned, {})).toEqual({ volumePaths: ["/data"] });
});

test("a private registry takes the right password, and a wrong or missing one says to log in", async () => {
  const guarded = await startPrivateRegistry();
  const reference = await publish("private:1", guarded, login);
  const wrong = { ...login, password: "wrong" };
  const advice = `docker login ${guarded.address}`;

  expect((await lookUp(reference)).message).toMatch(new RegExp(`asks for a login.*${advice}`));
  expect((await lookUp(reference, wrong)).message).toMatch(new RegExp(`refused the login.*${advice}`));
  const { pinned } = await lookUp(reference, login);
  await expect(engine.ensureImage(pinned, {})).rejects.toThrow(advice);
  await expect(engine.ensureImage(pinned, { credential: wrong })).rejects.toThrow("refused the login");
  await engine.ensureImage(pinned, { credential: login });
  expect(await isThere(pinned)).toBe(true);
});

test.runIf(sealed)("a kept image outlives its tag, a guarded one a prune of all, and neither its release", async () => {
  const { docker } = local;
  const name = await shellImage(local, ["VOLUME /data"]);
  const { pinned: built, fingerprint }: any = await engine.lookUpImage(name, { localOnly: true });
  const { pinned: pulled } = await lookUp(await publish("guarded:1"));
  await engine.ensureImage(pulled, {});
  const otherStores = `sha256:${"1".repeat(64)}`;
  expect(await engine.ensureImage(otherStores, { fingerprint })).toEqual({ volumePaths: ["/data"], localId: built });

  for (const pinned of [built, pulled]) await engine.keepImage(pinned);
  await docker.getImage(await shellImage(local)).tag({ repo: name });
  await docker.pruneImages();
  expect(await engine.findImage(built)).toEqual({ fingerprint });

  for (const pinned of [built, pulled]) await engine.guardImage(pinned);
  await docker.pruneImages({ filters: { dangling: ["false"] } });
  expect(await isThere(name)).toBe(false);
  expect((await docker.listVolumes()).Volumes ?? []).toEqual([]);
  for (const pinned of [built, pulled]) {
    const { wasMissing, volumePaths } = await engine.ensureImage(pinned, {});
    expect([wasMissing, volumePaths]).toEqual([undefined, ["/data"]]);
    expect(await engine.releaseImage(pinned)).toBe(true);
    expect(await engine.findImage(pinned)).toBeUndefined();
  }
  expect(await docker.listContainers({ all: true })).toEqual([]);
});
