import { expect, test } from "vitest";
import { cliWith, useBuiltCli } from "../testing/cli.ts";

useBuiltCli();

function config(stdin, ...args) {
  const run = cliWith({ TAG: "2" })("config", ...args);
  // The command stops reading once the input is past its limit.
  run.child.stdin.on("error", () => {}).end(stdin);
  return run;
}

test("prints the default file as YAML, with no server", async () => {
  const { code, stdout } = await config("", "shop");
  expect(code).toBe(0);
  expect(stdout).toMatch(/^name: shop\nservices:\n {2}web:\n {4}image: app:1\n/);
});

test("merges stdin over a file, and keeps warnings out of the result", async () => {
  const over = "services: { web: { image: app:$TAG, user: $WHO, profiles: [live] } }";
  const { stdout, stderr } = await config(
    over,
    "-c",
    "compose.yaml",
    "-c",
    "-",
    "--profile",
    "live",
    "--format",
    "json",
  );
  expect(JSON.parse(stdout).services.web).toMatchObject({ image: "app:2", ports: [{ published: "8080", target: 80 }] });
  expect(stderr).toContain("Warning: stdin:1: services.web.user: the variable WHO is not set");
});

test.each([
  [
    "a wrong file",
    "services:\n  web:\n    imag: app",
    'stdin:3: services.web.imag: unknown key; did you mean "image"?',
  ],
  ["too much input", "#".repeat(3_000_000), "stdin is larger than the limit of 1 MiB"],
])("%s exits with 2 and prints no result", async (_what, stdin, message) => {
  expect(await config(stdin, "-c", "-")).toEqual({ code: 2, stdout: "", stderr: `Error: ${message}\n` });
});
