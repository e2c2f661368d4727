import { expect, test } from "vitest";
import { parseDestination, parseSshUrl, sshUrl } from "./address.ts";

test.each([
  ["web1", "ssh://web1"],
  ["root@203.0.113.7", "ssh://root@203.0.113.7"],
  ["ann@corp@web1", "ssh://ann%40corp@web1"],
  ["root@fd00::1", "ssh://root@[fd00::1]"],
  ["ssh://root@web1:2222/", "ssh://root@web1:2222"],
  ["ssh://web1?api=https://[::1]:7800", "ssh://web1?api=https://[::1]:7800"],
])("the destination %s is %s", (text, url) => {
  const address = parseDestination(text)!;
  expect(sshUrl(address)).toBe(url);
  expect(parseSshUrl(url)).toEqual(address);
});

test.each([
  "",
  "-v",
  "ssh://-v@web1",
  "a b",
  "ssh://ann:pw@web1",
  "web1/path",
  "http://web1",
  "ssh://web1?x=1",
  "ssh://web1?api=http://a'b",
])("%j is no destination", (text) => {
  expect(parseDestination(text)).toBeUndefined();
});
