import { once } from "node:events";
import { createServer } from "node:net";
import { freePort, installBaton, request, succeeds } from "@baton/infra/bed";
import { describe, expect } from "vitest";
import { test } from "./testing/stack.ts";

const withLine = (line) => `services:\n  web:\n    image: app\n    ${line}\n`;

describe.concurrent("bad input", () => {
  test("a wrong file gets its line and key, exits 2 and changes nothing", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" });
    const releases = () => succeeds(stack.baton.cli("releases", "--format", "json", stack.name));
    const before = await releases();

    for (const [line, key] of [
      ["deploy: { replicas: many }", "replicas"],
      ["stop_grace_period: soon", "stop_grace_period"],
      ["ports: ['99999:80']", "ports"],
      ["enviroment: { A: b }", "enviroment"],
    ]) {
      const file = stack.baton.file(withLine(line));
      const { code, stderr } = await stack.baton.cli("deploy", "-c", file, stack.name);
      expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(`\\.yml:4.*${key}`) });
    }

    expect(await releases()).toBe(before);
    expect(await stack.started()).toMatchObject([{ signals: [] }]);
  });

  test("a wrong command names what is wrong, with no stack trace", async ({ stack }) => {
    for (const [args, named] of [
      [["deploy", "-c", "/nonexistent.yml", "shop"], "/nonexistent.yml"],
      [["deploy", "-c", stack.baton.file(withLine("")), "no good"], "no good"],
      [["scale", "shop_web=lots"], "lots"],
      [["scale", "shop_web=2"], "shop_web"],
      [["rollback", "shop"], "shop"],
    ] as const) {
      const { code, stderr } = await stack.baton.cli(...args);
      expect(code).not.toBe(0);
      expect(stderr).toContain(named);
      expect(stderr).not.toMatch(/^\s+at /m);
    }
  });

  test("a wrong request gets a problem document", async ({ stack: { baton } }) => {
    const responses = [await fetch(`${baton.env.BATON_URL}/v1/stacks`), await baton.api("/v1/stacks/unknown")];

    expect(responses.map(({ status }) => status)).toEqual([401, 404]);
    for (const { headers } of responses) expect(headers.get("content-type")).toContain("application/problem+json");
  });

  test("a port that another program has fails the deploy, and the old release serves on", async ({ stack }) => {
    const taken = await freePort();
    const squatter = createServer().listen(taken);
    await once(squatter, "listening");
    await stack.deploy({ VERSION: "v1" });

    const result = await stack.attempt({ VERSION: "v2" }, { ports: [`${stack.port}:80`, `${taken}:80`] });
    squatter.close();

    expect(result).toMatchObject({ code: 1, output: expect.stringContaining(`${taken}`) });
    expect((await request(stack.port)).version).toBe("v1");
  });

  test("with no Baton running, a command says how to start one", async () => {
    const { code, stderr } = await (await installBaton()).cli("ls");

    expect(code).toBe(1);
    expect(stderr.trim().split("\n")).toEqual([expect.stringContaining("baton serve")]);
  });
});
