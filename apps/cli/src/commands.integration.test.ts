// The unit tests script the worker's side. These check that a real worker's state reads as the commands expect.
import { appImage, appService, appVariant, listed, memoize, startBaton, succeeds, uniqueName } from "@baton/infra/bed";
import { expect, test } from "vitest";

const sharedBaton = memoize(startBaton);
const quick = { update_config: { monitor: "1s" } };

test("a stack's life, from plan to rm", async () => {
  const [baton] = await Promise.all([sharedBaton(), appImage()]);
  const stack = uniqueName("shop");
  const web = `${stack}_web`;
  const run = (...args: string[]) => succeeds(baton.cli(...args));
  const list = (...args: string[]) => listed(baton, ...args);
  const file = baton.file({
    migrate: appService(
      { VERSION: "v1" },
      { entrypoint: ["bash", "-c", "echo 3 tables made"], restart: "no", healthcheck: undefined },
    ),
    web: appService(
      { VERSION: "v1" },
      { deploy: quick, depends_on: { migrate: { condition: "service_completed_successfully" } } },
    ),
  });

  expect(await list("plan", "-c", file, stack)).toMatchObject([
    { stage: 1 },
    { service: web, action: "create", stage: 2 },
  ]);
  expect(await list("ls")).toEqual([]);
  expect(await run("deploy", "-c", file, stack)).toContain(`${stack}_migrate.1 | 3 tables made`);
  expect(await run("deploy", "-c", file, stack)).toContain("Nothing had to change.");
  expect(await list("ls")).toMatchObject([{ state: "completed" }, { name: web, state: "ready" }]);
  expect(await list("ps", "--all", `${stack}_migrate`)).toMatchObject([{ failed: false, exitCode: 0 }]);

  await run("scale", `${web}=2`);
  expect(await list("ps", web)).toMatchObject([
    { slot: "1", state: "ready" },
    { slot: "2", state: "ready" },
  ]);

  const broken = await appVariant([`ENTRYPOINT ["bash", "-c", "echo no database; exit 3"]`]);
  const failed = await baton.cli("update", web, "--image", broken);
  expect(failed.code).toBe(1);
  for (const account of [failed.stderr, await run("why", web)]) {
    expect(account).toMatch(/Exit code: 3.*\| no database/s);
    expect(account).toContain("rolled back");
  }
  expect(await list("releases", stack)).toMatchObject([{ state: "rolled-back" }, { state: "succeeded" }]);

  await run("rm", stack);
  expect(await list("ps")).toEqual([]);
  expect(await run("events", stack)).toContain("is removed");
});

test("node drain does not wait for a task that must stay with its data", async () => {
  const [baton] = await Promise.all([sharedBaton(), appImage()]);
  const stack = uniqueName("shop");
  const db = appService({ VERSION: "v1" }, { deploy: quick, volumes: ["data:/data"] });
  const web = appService({ VERSION: "v1" }, { deploy: quick });
  await succeeds(baton.deploy(stack, JSON.stringify({ services: { db, web }, volumes: { data: {} } })));
  const [{ name }] = await listed(baton, "node", "ls");
  const drain = await baton.cli("node", "drain", "--timeout", "1m", name);
  expect(drain).toMatchObject({ code: 1, stderr: expect.stringContaining(`still runs ${stack}_db`) });
  expect(drain.stderr).toMatch(/_db: .* has data that it needs\n.*_web: .* a bridge network ties it to \S+_db\./);
  await succeeds(baton.cli("rm", stack));
  expect(await succeeds(baton.cli("node", "drain", name))).toContain("is drained");
});
