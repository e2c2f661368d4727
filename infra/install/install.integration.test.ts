import { execFile } from "node:child_process";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import {
  appImage,
  appService,
  Daemon,
  freePort,
  installBaton,
  repository,
  request,
  uniqueName,
} from "@baton/infra/bed";
import { describe, expect, inject, test } from "vitest";

describe.for(Object.entries(inject("installed")))("installed from its %s", ([, command]) => {
  test("it is the bundle alone, outside the checkout", () => {
    const folder = join(realpathSync(command), "../..");
    expect(folder).not.toContain(repository);
    const others = readdirSync(folder).filter((name) => !["node_modules", "README.md"].includes(name));
    expect(others.toSorted()).toEqual(["LICENSE", "dist", "package.json"]);
    expect([join(folder, "node_modules/@baton"), join(folder, "../@baton")].filter(existsSync)).toEqual([]);
  });

  test.for(inject("nodeVersions"))("on Node $major it serves, and deploys an app that answers", async (node) => {
    const [baton, port] = await Promise.all([installBaton(), freePort(), appImage()]);
    const env = { ...baton.env, PATH: `${dirname(node.program)}${delimiter}${baton.env.PATH}` };
    const run = async (program, ...args) => (await promisify(execFile)(program, args, { env, cwd: env.HOME })).stdout;
    expect(await run("env", "node", "--version")).toMatch(`v${node.major}.`);

    const daemon = new Daemon(`serve-on-${node.major}`, [command, "serve"], env);
    await daemon.unlessEnded(baton.ready());
    const web = appService({ VERSION: "v1" }, { port, deploy: { update_config: { monitor: "1s" } } });
    await run(command, "deploy", "-c", baton.file({ web }), uniqueName("shop"));

    expect((await request(port)).version).toBe("v1");
    expect(await (await baton.api("/")).text()).toContain("<title>Baton</title>");
    expect((await baton.api("/assets/main.js")).status).toBe(200);
    expect((await daemon.stop()).code).toBe(0);
    expect(daemon.output()).not.toMatch(/"level":"error"|failed its check/);
  });
});
