import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { contextTlsFolder, localCredentials, localEndpoint } from "./local-engine.ts";

test.each([
  [{ DOCKER_HOST: "unix:///x.sock" }, ["/var/run/docker.sock"], "unix:///x.sock"],
  [{ DOCKER_HOST: "web1:2375" }, [], "tcp://web1:2375"],
  [{ XDG_RUNTIME_DIR: "/run/u" }, ["/run/u/docker.sock", "/var/run/docker.sock"], "unix:///var/run/docker.sock"],
  [{ XDG_RUNTIME_DIR: "/run/u" }, ["/run/u/docker.sock"], "unix:///run/u/docker.sock"],
  [{ HOME: "/Users/a" }, ["/Users/a/.docker/run/docker.sock"], "unix:///Users/a/.docker/run/docker.sock"],
  [{ DOCKER_HOST: "" }, [], "unix:///var/run/docker.sock"],
])("the local engine with %j and the sockets %j", (env, sockets: string[], endpoint) => {
  expect(localEndpoint(env, (path) => sockets.includes(path))).toBe(endpoint);
});

const hosts = { colima: "unix:///colima/docker.sock", secure: "tcp://web1:2376", remote: "ssh://deploy@web1" };
const idOf = (name: string) => createHash("sha256").update(name).digest("hex");

function home(config = '{"currentContext":"colima"}') {
  const HOME = mkdtempSync(join(tmpdir(), "baton-contexts-"));
  onTestFinished(() => rmSync(HOME, { recursive: true }));
  const write = (path: string, text: string) => {
    mkdirSync(dirname(join(HOME, ".docker", path)), { recursive: true });
    writeFileSync(join(HOME, ".docker", path), text);
  };
  write("config.json", config);
  for (const [Name, Host] of Object.entries(hosts))
    write(`contexts/meta/${idOf(Name)}/meta.json`, JSON.stringify({ Name, Endpoints: { docker: { Host } } }));
  for (const name of ["ca", "cert", "key"]) write(`contexts/tls/${idOf("secure")}/docker/${name}.pem`, name);
  return HOME;
}

test("DOCKER_HOST comes before DOCKER_CONTEXT, and that before the current context", () => {
  const HOME = home();
  const found = (env) => localEndpoint({ HOME, ...env }, () => false);
  expect(found({})).toBe(hosts.colima);
  expect(found({ DOCKER_HOST: "", DOCKER_CONTEXT: "" })).toBe(hosts.colima);
  expect(found({ HOME: "/nowhere", DOCKER_CONFIG: `${HOME}/.docker` })).toBe(hosts.colima);
  expect(found({ DOCKER_CONTEXT: "secure" })).toBe(hosts.secure);
  expect(found({ DOCKER_CONTEXT: "gone", DOCKER_HOST: "unix:///x.sock" })).toBe("unix:///x.sock");
  expect(found({ DOCKER_CONTEXT: "default" })).toBe("unix:///var/run/docker.sock");
  expect(found({ HOME: home("{ damaged") })).toBe("unix:///var/run/docker.sock");
  expect(() => found({ DOCKER_CONTEXT: "gone" })).toThrow('The Docker context "gone" does not exist');
});

test("TLS material is the context's, or with DOCKER_HOST that of DOCKER_CERT_PATH", () => {
  const HOME = home();
  const material = { tlsCa: "ca", tlsCertificate: "cert", tlsKey: "key" };
  expect(localCredentials({ HOME })).toBeUndefined();
  expect(localCredentials({ HOME, DOCKER_CONTEXT: "secure" })).toEqual(material);
  expect(() => localCredentials({ HOME, DOCKER_CONTEXT: "remote" })).toThrow("baton node add");

  const env = { HOME, DOCKER_HOST: "tcp://web2:2376", DOCKER_CERT_PATH: contextTlsFolder(hosts.secure, { HOME }) };
  expect(localCredentials(env)).toBeUndefined();
  expect(localCredentials({ ...env, DOCKER_TLS_VERIFY: "1" })).toEqual(material);
  expect(() => localCredentials({ ...env, DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH: "" })).toThrow("no ca.pem");
  expect(contextTlsFolder("tcp://web2:2376", { HOME })).toBeUndefined();
});
