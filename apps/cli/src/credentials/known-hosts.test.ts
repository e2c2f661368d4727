import { expect, test } from "vitest";
import { knownHostLines } from "./known-hosts.ts";

test.each([
  ["web1,10.0.0.1", "10.0.0.1", 22, true],
  ["10.0.0.1", "10.0.0.11", 22, false],
  ["10.0.0.1", "10x0.0.1", 22, false],
  ["web1", "WEB1", 22, true],
  ["web1", "web1", 2222, false],
  ["[web1]:2222", "web1", 2222, true],
  ["web?.*", "web1.lan", 22, true],
  ["web*,!web1", "web1", 22, false],
  ["#web1,web1", "web1", 22, false],
  ["@revoked *", "web1", 22, true],
  ["@cert-authority *", "web1", 22, false],
  // As `ssh-keygen -H` wrote it for web1.
  ["|1|msd/suxe2M7Xq6xrsXf5JXzu8JI=|cL7uGsy37S/SoUVzs6A0BLiGMOw=", "web1", 22, true],
  ["|1|msd/suxe2M7Xq6xrsXf5JXzu8JI=|cL7uGsy37S/SoUVzs6A0BLiGMOw=", "web2", 22, false],
])("the line for %s, asked for %s port %i: %s", (hosts, host, port, applies) => {
  const line = `${hosts} ssh-ed25519 AAAA comment`;
  expect(knownHostLines(`\nbroken\n${line}\n`, host, port)).toEqual(applies ? [line] : []);
});
