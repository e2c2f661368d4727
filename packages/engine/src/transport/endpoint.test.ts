import { expect, test } from "vitest";
import { checkEndpoint } from "./endpoint.ts";

test.each([
  ["unix://", { kind: "unix", path: "/var/run/docker.sock" }],
  ["unix:///home/a b/docker.sock", { kind: "unix", path: "/home/a b/docker.sock" }],
  ["tcp://web-1", { kind: "tcp", host: "web-1" }],
  ["tcp://[fd00::1]:2376/", { kind: "tcp", host: "fd00::1", port: 2376 }],
  ["ssh://deploy@web1", { kind: "ssh", user: "deploy", host: "web1" }],
  ["ssh://web1", { kind: "ssh", host: "web1" }],
  ["ssh://a@corp@web1:2222/run/d.sock", { kind: "ssh", user: "a@corp", host: "web1", port: 2222, path: "/run/d.sock" }],
])("%s is read", (endpoint, parsed) => {
  expect(checkEndpoint(endpoint)).toEqual({ ok: true, ...parsed });
});

test.each([
  ["", "scheme"],
  ["web1:2375", "scheme"],
  ["https://web1", "scheme"],
  ["unix://docker.sock", "absolute path"],
  ["tcp://", "host and port"],
  ["tcp://web1:99999", "host and port"],
  ["tcp://web1:0", "host and port"],
  ["tcp://web1/v1", "only a host and a port"],
  ["tcp://web1\n", "control characters"],
  ["ssh://a$b@web1", "user name"],
  ["ssh://deploy@-web1", "user name and host"],
  ["ssh://deploy:hunter2@web1", "password"],
  ["ssh://deploy@web1/a;b", "socket path"],
])("%j is refused", (endpoint, problem) => {
  const result = checkEndpoint(endpoint);
  expect(result).toEqual({ ok: false, problem: expect.stringContaining(problem) });
  expect(JSON.stringify(result)).not.toContain("hunter2");
});
