// From Compose files to a client, with every role running.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appService,
  listed,
  scratchFolder,
  startBaton,
  succeeds,
  Traffic,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";
import { get } from "../testing/clients.ts";

test("another stack's forward auth guards a route through updates, and maintenance shows the stack's page", async () => {
  const [baton] = await Promise.all([startBaton(), appImage()]);
  const port = Number(baton.env.BATON_HTTP_PORT);
  const [sso, shop] = [uniqueName("sso"), uniqueName("shop")];
  const page = join(scratchFolder("pages"), "503.html");
  writeFileSync(page, "<h1>Back soon</h1>");
  const deploy = { update_config: { monitor: "0s" } };
  const labels = { "traefik.http.middlewares.gate.forwardauth.address": "http://auth/verify" };
  const deployAuth = (env) => succeeds(baton.deploy(sso, { auth: appService(env, { deploy: { ...deploy, labels } }) }));
  const routes = [
    { host: "shop.test", port: 80, middlewares: "gate", headers: { "X-Shop": "1" }, error_pages: { 503: page } },
    { host: "www.shop.test", redirect: "shop.test" },
  ];
  const visit = (host = "shop.test") => get(port, "/a?b", { host });

  await deployAuth({ VERSION: "v1" });
  await succeeds(baton.deploy(shop, { web: appService({ VERSION: "web" }, { deploy, "x-baton": { routes } }) }));
  expect(await visit()).toMatchObject({
    status: 200,
    text: expect.stringContaining('"web"'),
    headers: { "x-shop": "1" },
  });
  expect(await visit("www.shop.test")).toMatchObject({ status: 301, headers: { location: "http://shop.test/a?b" } });

  // The service has one task and is updated stop-first, so for a while the questions are held.
  const traffic = new Traffic(port, { headers: { host: "shop.test" } });
  await deployAuth({ VERSION: "v2" });
  expect(await traffic.stop()).toEqual([]);

  const before = await visit();
  await succeeds(baton.cli("maintenance", "on", shop));
  expect(await visit()).toMatchObject({ status: 503, text: "<h1>Back soon</h1>" });
  expect((await baton.cli("ls", shop)).stdout).toContain("maintenance");
  await succeeds(baton.cli("maintenance", "off", `${shop}_web`));
  expect([(await visit()).text, (await listed(baton, "releases", shop)).length]).toEqual([before.text, 1]);

  await deployAuth({ VERSION: "v3", STATUS: "401" });
  expect(await visit()).toMatchObject({ status: 401, text: expect.stringContaining("v3") });

  expect(await baton.cli("rm", sso)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`${shop}_web uses the middleware gate`),
  });
  await until("the route to close", async () => (await visit()).status === 503);
  expect((await baton.cli("why", shop)).stdout).toContain(`${sso}/gate`);
  await succeeds(baton.cli("rm", shop));
});
