import { expect, test } from "vitest";
import { readSettings } from "./settings.ts";

test.each([
  ["BATON_HTTP_PORT", "65536"],
  ["BATON_HTTPS_PORT", "80"],
  ["BATON_EDGE_PROCESSES", "0"],
  ["BATON_EDGE_HTTP2_MB", "1GB"],
  ["BATON_TRUSTED_PROXIES", "10.0.0.0/33"],
  ["BATON_TRUSTED_PROXIES", "proxy.example.com"],
  ["BATON_ACME_DIRECTORY", "http://ca.test/directory"],
])("%s=%s is refused by name", (name, value) => {
  expect(() => readSettings({ [name]: value })).toThrow(`${name} has "${value}": set it to`);
});
