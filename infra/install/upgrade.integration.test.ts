import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Baton, batonProgram, installBaton, logFolder, openStream, request, succeeds, until } from "@baton/infra/bed";
import { expect, test } from "vitest";
import { Stack } from "../integration/testing/stack.ts";

const edgesUnder = (pid) =>
  execFileSync("ps", ["-Aww", "-o", "pid=,ppid=,args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.endsWith("serve edge"))
    .map((line) => line.trim().split(/\s+/).map(Number))
    .flatMap(([child, parent]) => (parent === pid ? [child] : []));

/** As `npm install -g` leaves it: a link to a folder whose files each install replaces. */
async function globalInstall() {
  const built = dirname(await batonProgram());
  const [folder, link] = [join(logFolder(), "installed"), join(logFolder(), "baton")];
  const install = (firstLine = "") => {
    rmSync(folder, { recursive: true, force: true });
    cpSync(built, folder, { recursive: true });
    const program = join(folder, "baton.js");
    writeFileSync(program, readFileSync(program, "utf8").replace("\n", `\n${firstLine}\n`));
  };
  install();
  symlinkSync(join(folder, "baton.js"), link);
  return { link, install };
}

test("an upgrade in the middle of a rollout drops no request, and a broken one changes nothing", async () => {
  const { link, install } = await globalInstall();
  const baton = new Baton(link, (await installBaton()).env);
  const daemon = baton.serve();
  await daemon.unlessEnded(baton.ready());
  const [stack, bystander] = [await Stack.on(baton), await Stack.on(baton)];
  await Promise.all([stack.deploy({ VERSION: "v1" }, { replicas: 2 }), bystander.deploy({ VERSION: "v1" })]);
  const traffic = [stack.traffic(), bystander.traffic({ pauseMs: 10 })];
  const stream = await openStream(bystander.port);
  const carriers = () => edgesUnder(daemon.pid).flatMap(edgesUnder);
  const oldCarriers = carriers();
  expect(oldCarriers).not.toEqual([]);
  const logged = (text) => daemon.output().split(text).length - 1;

  install('throw new Error("half installed");');
  process.kill(daemon.pid, "SIGHUP");
  await until("the refusal", () => logged("nothing is reloaded"));
  expect((await baton.api("/readyz")).status).toBe(200);

  install('if (process.argv[2] === "serve") console.log("new version:", process.argv[3]);');
  const deploy = stack.attempt({ VERSION: "v2", BOOT_MS: 2000 }, { replicas: 2 });
  await stack.untilStarted("v2");
  const slow = request(bystander.port, { method: "POST", path: "/slow?ms=5000" });
  process.kill(daemon.pid, "SIGHUP");
  await until("each role's new version", () =>
    ["api", "worker", "edge"].every((role) => logged(`new version: ${role}`)),
  );
  await succeeds(deploy);

  expect((await slow).failure).toBeUndefined();
  stream.socket.write("still open");
  expect(String((await once(stream.socket, "data"))[0])).toBe("still open");
  stream.socket.destroy();
  await until("the old edge process to leave", () => !carriers().some((pid) => oldCarriers.includes(pid)));
  expect(await Promise.all(traffic.map((each) => each.stop()))).toEqual([[], []]);
  expect(await stack.started("v2")).toHaveLength(2);
  expect(await bystander.started()).toMatchObject([{ starts: 1, signals: [] }]);
  expect(logged("will be restarted")).toBe(0);
  await daemon.stop();
});
