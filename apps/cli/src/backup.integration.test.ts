import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appService,
  freePort,
  installBaton,
  localEngine,
  scratchFolder,
  startBaton,
  succeeds,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";

test("a backup that is restored on a fresh installation adopts what runs, and holds what has moved on", async () => {
  const [old, { docker }, port] = await Promise.all([startBaton(), localEngine(), freePort(), appImage()]);
  const [shop, blog] = [uniqueName("shop"), uniqueName("blog")];
  const folder = scratchFolder("backup");
  const file = join(folder, "baton.backup");
  const deploy = { update_config: { monitor: "1s" } };
  writeFileSync(join(folder, "key"), "sesame");
  const shopFile = JSON.stringify({
    services: { web: appService({ VERSION: "v1" }, { port, deploy, secrets: ["key"] }) },
    secrets: { key: { file: join(folder, "key") } },
  });
  const blogFile = (VERSION: string) => ({ web: appService({ VERSION }, { deploy }) });
  await Promise.all([succeeds(old.deploy(shop, shopFile)), succeeds(old.deploy(blog, blogFile("v1")))]);
  await succeeds(old.cli("backup", file));
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await old.cli("restore", file)).toMatchObject({ code: 1, stderr: expect.stringContaining("is in use") });
  await Promise.all([succeeds(old.cli("scale", `${shop}_web=2`)), succeeds(old.deploy(blog, blogFile("v2")))]);
  await old.daemon.stop();

  const running = async () => {
    const listed = await docker.listContainers({ all: true, filters: { name: [shop, blog] } });
    const all = await Promise.all(listed.map(({ Id }) => docker.getContainer(Id).inspect()));
    return all.map(({ Id, State }) => `${Id} ${State.Status} ${State.StartedAt}`).toSorted();
  };
  const before = await running();
  expect(before).toHaveLength(3);
  const baton = await installBaton({
    BATON_SECRET_KEY: readFileSync(join(old.env.BATON_DATA_DIR!, "secret-key"), "utf8"),
  });
  baton.serve();
  await baton.ready();
  expect(await baton.cli("restore", file)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(`${shop} has adopted`),
    stderr: expect.stringContaining(`${blog} is on hold: ${blog}_web runs release 2`),
  });
  await until("the port to be served", async () => (await fetch(`http://127.0.0.1:${port}`)).ok);
  await succeeds(baton.deploy(blog, blogFile("v2")));
  expect(await running()).toEqual(before);

  await succeeds(baton.cli("scale", `${shop}_web=3`));
  expect(await succeeds(baton.cli("exec", `${shop}_web.3`, "cat", "/run/secrets/key"))).toBe("sesame");
});
