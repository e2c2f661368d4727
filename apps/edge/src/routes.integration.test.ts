// From a Compose file to a client, with every role running.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appService,
  scratchFolder,
  startBaton,
  startRedisProcess,
  succeeds,
  Traffic,
  uniqueName,
} from "@baton/infra/bed";
import bcrypt from "bcryptjs";
import { expect, test } from "vitest";
import { makeCertificate } from "./testing/certificates.ts";
import { get, request } from "./testing/clients.ts";

test("routes, certificates and passwords are deployed, survive an update, and belong to one stack", async () => {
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

  const rival = await baton.deploy(uniqueName("rival"), { web: web("rival") });
  expect(rival.code).not.toBe(0);
  expect(rival.output).toContain(`${stack}_web`);
  expect((await secure()).text).toContain("v2");
  await succeeds(baton.cli("rm", stack));
});
