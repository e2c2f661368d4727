// From a Compose file to a client, with every role running.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appService,
  freePort,
  listed,
  scratchFolder,
  sealed,
  startBaton,
  startRedisProcess,
  succeeds,
  Traffic,
  uniqueName,
  until,
} from "@baton/infra/bed";
import bcrypt from "bcryptjs";
import { expect, test } from "vitest";
import { makeCertificate } from "./testing/certificates.ts";
import { get, request } from "./testing/clients.ts";

test("routes, certificates and passwords are deployed, survive an update and a start without Redis, and belong to one stack", async () => {
  const redis = await startRedisProcess();
  const [baton] = await Promise.all([startBaton({ BATON_REDIS_URL: redis.url }), appImage()]);
  const [http, https] = [Number(baton.env.BATON_HTTP_PORT), Number(baton.env.BATON_HTTPS_PORT)];
  const folder = scratchFolder("tls");
  const { cert, key } = makeCertificate("shop.test");
  const tls = { certificate: join(folder, "cert.pem"), key: join(folder, "key.pem") };
  writeFileSync(tls.certificate, cert);
  writeFileSync(tls.key, key);
  const hash = bcrypt.hashSync("secret", 4);
  const labels = {
    "traefik.http.routers.admin.rule": "Host(`admin.test`)",
    "traefik.http.routers.admin.middlewares": "auth",
    "traefik.http.middlewares.auth.basicauth.users": `admin:${hash.replaceAll("$", () => "$$")}`,
    "traefik.http.services.admin.loadbalancer.server.port": "80",
  };
  const deploy = { update_config: { monitor: "0s" } };
  const web = (VERSION) =>
    appService(
      { VERSION },
      {
        deploy,
        "x-baton": {
          routes: [
            { host: "shop.test", port: 80, tls },
            { host: "plain.test", port: 80 },
          ],
        },
      },
    );
  const services = (version) => ({
    web: web(version),
    admin: appService({ VERSION: "admin" }, { deploy: { ...deploy, labels } }),
  });
  const stack = uniqueName("shop");
  await succeeds(baton.deploy(stack, services("v1")));

  const secure = () => request(https, { secure: true, ca: cert, headers: { host: "shop.test" } });
  const asAdmin = (auth) => request(http, { auth, headers: { host: "admin.test" } });
  expect((await secure()).text).toContain("v1");
  expect((await get(http, "/", { host: "shop.test" })).headers.location).toBe(`https://shop.test:${https}/`);
  expect([(await asAdmin("admin:wrong")).status, (await asAdmin("admin:secret")).status]).toEqual([401, 200]);
  const journal = join(redis.folder, "appendonlydir");
  const stored = readdirSync(journal)
    .map((name) => readFileSync(join(journal, name), "latin1"))
    .join();
  const secrets = [hash.slice(7), btoa(`admin:${hash}`), key.split("\n")[1], btoa(key)];
  expect([stored.includes("admin.test"), secrets.filter((secret) => stored.includes(secret))]).toEqual([true, []]);

  const traffic = new Traffic(http, { headers: { host: "plain.test" } });
  await succeeds(baton.deploy(stack, services("v2")));
  expect(await traffic.stop()).toEqual([]);
  expect((await secure()).text).toContain("v2");

  await baton.daemon.stop();
  await redis.daemon.kill();
  const again = baton.serve();
  expect((await again.unlessEnded(until("the saved routes", secure))).text).toContain("v2");
  expect([(await asAdmin("admin:wrong")).status, (await asAdmin("admin:secret")).status]).toEqual([401, 200]);
  const saved = readFileSync(join(baton.env.BATON_DATA_DIR, "edge-table.json"), "latin1");
  expect(secrets.filter((secret) => saved.includes(secret))).toEqual([]);
  await redis.start();
  await baton.ready();

  expect(await get(http, "/big-headers", { host: "plain.test" })).toMatchObject({
    status: 502,
    text: "The headers of the service's answer are too large.\n",
  });
  expect((await baton.deploy(stack, { app: web("v2") })).stderr).toMatch(
    /_app wants the route \S+, which \S+_web has\. .*--prune/,
  );
  const rival = await baton.deploy(uniqueName("rival"), { web: web("rival") });
  expect(rival.code).not.toBe(0);
  expect(rival.output).toContain(`${stack}_web`);
  expect((await secure()).text).toContain("v2");
  await succeeds(baton.cli("rm", stack));
});

test.runIf(sealed)("a restart on a full disk serves on, and a failed order is repeated on request", async () => {
  const disk = scratchFolder("disk");
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", disk]);
  const noAuthority = `https://127.0.0.1:${await freePort()}/dir`;
  const [baton] = await Promise.all([
    startBaton({ BATON_DATA_DIR: disk, BATON_ACME_DIRECTORY: noAuthority }),
    appImage(),
  ]);
  const routes = [
    { host: "late.test", port: 80, tls: "auto" },
    { host: "plain.test", port: 80 },
  ];
  const stack = uniqueName("shop");
  const deploy = () =>
    succeeds(
      baton.deploy(stack, {
        web: appService({ VERSION: "v1" }, { deploy: { update_config: { monitor: "0s" } }, "x-baton": { routes } }),
      }),
    );
  const failures = async () => (await listed(baton, "certificate", "ls"))[0].failure?.count;
  await deploy();
  await until("a failed order", failures);

  expect(await baton.cli("certificate", "retry", "Late.test")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("late.test failed again"),
  });
  // The next order is now minutes away, which is longer than the wait below.
  const before = await failures();
  await deploy();
  await until("the deploy to repeat the order", async () => (await failures()) > before);

  const ask = async () => (await get(Number(baton.env.BATON_HTTP_PORT), "/", { host: "plain.test" })).text;
  await baton.daemon.stop();
  // A full disk does not always keep Redis from starting, so its folder is taken away too.
  renameSync(join(disk, "redis"), join(disk, "aside"));
  writeFileSync(join(disk, "redis"), "");
  expect(() => writeFileSync(join(disk, "filler"), Buffer.alloc(9 << 20))).toThrow("ENOSPC");
  const again = baton.serve();
  expect(await again.unlessEnded(until("an answer", ask))).toContain("v1");

  for (const name of ["filler", "redis"]) rmSync(join(disk, name));
  renameSync(join(disk, "aside"), join(disk, "redis"));
  await baton.ready();
  await succeeds(baton.cli("rm", stack));
});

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
