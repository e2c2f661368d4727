import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { statusError } from "../errors.ts";
import { fingerprintOf, keptName } from "./identity.ts";
import { ensureImage, lookUpImage } from "./images.ts";
import { parseReference } from "./reference.ts";
import { registryProblem } from "./registry-problem.ts";

const digest = `sha256:${"a".repeat(64)}`;
const described: any = {
  Id: digest,
  Os: "linux",
  Architecture: "amd64",
  Created: "2024-05-01T10:00:00.5Z",
  RootFS: { Layers: ["sha256:1"] },
  Config: { Cmd: ["app"] },
};
const clientOf = (docker: object): any => ({ call: async (_: string, work: any) => work(docker, 51) });
const refusing = (status: number, reason: string) => Promise.reject(statusError(status, reason, "do it"));

test("a fingerprint follows the layers and settings, and not how a store words them", () => {
  const Config = { Cmd: ["app"], Volumes: null, User: "", Labels: {}, Image: "sha256:9" };
  const classic = { ...described, Id: "sha256:2", Created: "2024-05-01T12:00:00.500000000+02:00", Config };
  expect(fingerprintOf(classic)).toBe(fingerprintOf(described));
  for (const change of [
    { Config: { Cmd: ["other"] } },
    { RootFS: { Layers: ["sha256:2"] } },
    { Architecture: "arm64" },
  ])
    expect(fingerprintOf({ ...described, ...change })).not.toBe(fingerprintOf(described));
  expect(fingerprintOf({ ...described, Os: "", Architecture: "" })).toBeUndefined();
});

test.each([digest, `[fd00::1]:5000/app@${digest}`, `${"a-b/".repeat(60)}app@${digest}`])(
  "%s has a valid tag",
  (pinned) => {
    expect(parseReference(keptName(pinned))).toBeDefined();
  },
);

test("an image that the engine describes as empty keeps its volumes and health check", async () => {
  const removed: string[] = [];
  const Config = { Volumes: { "/data": {} }, Healthcheck: { Test: ["CMD", "true"] } };
  const client = clientOf({
    getImage: () => ({ inspect: () => ({ Id: digest, Os: "", Architecture: "", Config: {} }) }),
    createContainer: () => ({ id: "probe" }),
    getContainer: (id: string) => ({ inspect: () => ({ Config }), remove: () => removed.push(id) }),
  });
  expect(await ensureImage(client, `app@${digest}`, {})).toEqual({ volumePaths: ["/data"], hasCheck: true });
  expect(removed).toEqual(["probe"]);
});

test("a public image is looked up and pulled although the login has expired", async () => {
  let isPulled = false;
  const expired = () => refusing(500, "unauthorized: incorrect username or password");
  const client = clientOf({
    getImage: () => ({
      inspect: () => (isPulled ? described : refusing(404, "No such image")),
      distribution: ({ authconfig }: any) => (authconfig ? expired() : { Descriptor: { digest } }),
    }),
    pull(_: string, { authconfig }: any) {
      if (authconfig) return expired();
      isPulled = true;
      return Readable.from([]);
    },
  });
  const credential = { username: "ann", password: "old" };
  const pinned = `app@${digest}`;
  expect(await lookUpImage(client, "app:1", { localOnly: false, credential })).toEqual({ found: "registry", pinned });
  expect(await ensureImage(client, pinned, { credential })).toMatchObject({ wasMissing: true });
});

test.each([
  ["toomanyrequests: slow down", "unavailable"],
  ["unexpected status from HEAD request: 429 Too Many Requests", "unavailable"],
  ["received unexpected HTTP status: 503 Service Unavailable", "unavailable"],
  ["denied: Your authorization token has expired", "denied"],
  ["manifest unknown", "missing"],
])("%s counts as %s", (reason, kind) => {
  expect(registryProblem("app:1", reason, true).kind).toBe(kind);
});
