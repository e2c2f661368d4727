import { beforeEach, expect, test, vi } from "vitest";
import { warn } from "../terminal/output.ts";
import { registryCredentials } from "./index.ts";
import { homeWith } from "./testing/home.ts";

vi.mock("../terminal/output.ts", () => ({ warn: vi.fn() }));
beforeEach(() => void vi.clearAllMocks());

const helpers = {
  "bin/docker-credential-echo": `#!/bin/sh\nread -r url; printf '{"Username":"%s","Secret":"%s"}' "$1" "$url"`,
  "bin/docker-credential-token": `#!/bin/sh\necho '{"Username":"<token>","Secret":"abc"}'`,
  "bin/docker-credential-empty": "#!/bin/sh\necho credentials not found in native keychain; exit 1",
  "bin/docker-credential-garbled": "#!/bin/sh\necho hunter2",
};

function read(config: object | string, images: string[]) {
  const text = typeof config === "string" ? config : JSON.stringify(config);
  const HOME = homeWith({ ".docker/config.json": text, ...helpers });
  return registryCredentials(images, { HOME, PATH: `${HOME}/bin` });
}

test("stored logins are found under any of their names, and only for the images' registries", async () => {
  const auths = {
    "https://index.docker.io/v1/": { auth: Buffer.from("ann:pä:ss").toString("base64") },
    "https://r.test:5000/v2/": { username: "bob", password: "x" },
    "azure.test": { auth: btoa("0000:"), identitytoken: "abc" },
    "unused.test": { auth: btoa("cy:y") },
    "empty.test": {},
  };
  const images = ["redis", "r.test:5000/app", "r.test/app", "azure.test/app", "empty.test/app"];
  expect(await read(`\uFEFF${JSON.stringify({ auths })}\r\n`, images)).toEqual({
    "docker.io": { username: "ann", password: "pä:ss" },
    "r.test:5000": { username: "bob", password: "x" },
    "azure.test": { identityToken: "abc" },
  });
});

test("a registry's own helper goes before the store, and that before the file", async () => {
  const config = {
    credsStore: "echo",
    credHelpers: { "a.test": "token", "none.test": "empty" },
    auths: { "b.test": { auth: btoa("old:old") } },
  };
  expect(await read(config, ["a.test/x", "b.test/x", "none.test/x", "team/app"])).toEqual({
    "a.test": { identityToken: "abc" },
    "b.test": { username: "get", password: "b.test" },
    "docker.io": { username: "get", password: "https://index.docker.io/v1/" },
  });
  expect(warn).not.toHaveBeenCalled();
});

test.each([
  [{ credsStore: "absent" }, "docker-credential-absent is not installed"],
  [{ credsStore: "garbled" }, "docker-credential-garbled failed"],
  ['{"auths": hunter2', "Repair or remove it"],
  [{ auths: ["hunter2"] }, "Repair or remove it"],
])("%j is a warning that shows no secret", async (config, warning) => {
  expect(await read(config, ["redis", "nginx"])).toEqual({});
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining(warning));
  expect(warn).not.toHaveBeenCalledWith(expect.stringContaining("hunter2"));
});

test("DOCKER_CONFIG names the folder, and no file means no login", async () => {
  const HOME = homeWith({ "ci/config.json": JSON.stringify({ auths: { "docker.io": { auth: btoa("a:b") } } }) });
  expect(await registryCredentials(["redis"], { HOME })).toEqual({});
  expect(await registryCredentials(["redis"], { HOME, DOCKER_CONFIG: `${HOME}/ci` })).toHaveProperty(["docker.io"]);
  expect(warn).not.toHaveBeenCalled();
});
