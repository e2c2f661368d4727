import { appendFileSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  dockerCommand,
  freePort,
  History,
  idsOf,
  localEngine,
  repository,
  scratchFolder,
  sealed,
  sleep,
  startBaton,
  succeeds,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";
import { installDependencies, nginxImage, nodeImage, postgresImage } from "./testing/shop-images.ts";

/** Places orders until stopped, and never retries one. */
function customers(url: string) {
  const placed: string[] = [];
  const failures: string[] = [];
  const state = { open: true };
  const loops = ["ann", "bob", "cy"].map(async (name) => {
    for (let count = 0; state.open; count++) {
      const item = `${name}-${count}`;
      const outcome = await fetch(`${url}?item=${item}`, { method: "POST" }).then(
        async (response) => (await response.text(), response.status),
        String,
      );
      if (outcome === 201) placed.push(item);
      else failures.push(`${item}: ${outcome}`);
      await sleep(50);
    }
  });
  const stop = () => ((state.open = false), Promise.all(loops));
  return { placed, failures, stop };
}

/** A copy of the example, set up as its README says. */
async function setUpShop(baton, { docker }) {
  const folder = scratchFolder("shop");
  const inShop = (path: string) => join(folder, path);
  cpSync(join(repository, "examples/shop"), folder, { recursive: true });
  writeFileSync(inShop("db_password.txt"), "first-password\n");
  writeFileSync(inShop("db_admin_password.txt"), "admin-password\n");
  installDependencies(inShop("app"));
  const [nginx, postgres, node] = await Promise.all([nginxImage(docker), postgresImage(docker), nodeImage(docker)]);
  const deploy = { update_config: { monitor: "500ms" } };
  const build = { args: { BASE: node } };
  const standIns = baton.file({
    proxy: { image: nginx, pull_policy: "never", stop_signal: "SIGQUIT", deploy },
    db: { image: postgres, pull_policy: "never", stop_signal: "SIGINT", deploy },
    app: { build, deploy },
    worker: { build, deploy },
    migrate: { build },
  });
  return {
    inShop,
    deploy: () => baton.cli("deploy", "-c", inShop("compose.yaml"), "-c", standIns, "shop"),
  };
}

test.runIf(sealed)(
  "the shop keeps every order through an update, a new password, a failed migration, a rollback, crashes and `rm`",
  { timeout: 600_000 },
  async () => {
    const port = await freePort();
    const [baton, engine] = await Promise.all([
      startBaton({ ...dockerCommand(), SHOP_PORT: `${port}` }),
      localEngine(),
    ]);
    const [history, shop] = await Promise.all([History.record(engine), setUpShop(baton, engine)]);
    const url = `http://127.0.0.1:${port}/orders`;
    const orders = async (): Promise<any[]> => (await fetch(url)).json() as any;
    /** Which services got new containers while it ran. */
    const restartedBy = async (change: () => Promise<unknown>) => {
      const before = history.started("shop").length;
      await change();
      await history.caughtUp();
      const started = history.started("shop").slice(before);
      return started.map(({ name }) => /^shop_(\w+)/.exec(name)![1]).toSorted();
    };
    const usersOfTheApp = ["app", "app", "migrate", "worker"];

    expect(await succeeds(shop.deploy())).toMatch(/shop_migrate\.1 +\| Applying 001-orders\.sql/);
    await history.caughtUp();
    const { placed, failures, stop } = customers(url);
    await until("the worker to ship an order", async () => (await orders()).some(({ shipped }) => shipped));

    writeFileSync(shop.inShop("app/migrations/002-note.sql"), "ALTER TABLE orders ADD note text DEFAULT 'none';");

    expect(await restartedBy(() => succeeds(shop.deploy()))).toEqual(usersOfTheApp);
    expect((await orders())[0].note).toBe("none");

    writeFileSync(shop.inShop("db_password.txt"), "second-password\n");
    expect(await restartedBy(() => succeeds(shop.deploy()))).toEqual(usersOfTheApp);

    const serving = idsOf(history.running("shop"));
    appendFileSync(shop.inShop("app/migrations/003-broken.sql"), "DELETE FROM orders; SELECT * FROM nowhere;");

    const failed = await shop.deploy();
    await history.caughtUp();
    expect(failed).toMatchObject({ code: 1, output: expect.stringContaining('relation "nowhere" does not exist') });
    expect(idsOf(history.running("shop"))).toEqual(serving);

    expect(await restartedBy(() => succeeds(baton.cli("rollback", "shop", "--to", "2")))).toEqual(usersOfTheApp);
    await stop();
    expect(failures).toEqual([]);

    for (const service of ["shop_app", "shop_worker", "shop_db"]) {
      const { length: count } = history.started(service);
      await engine.docker.getContainer(history.running(service)[0].id).kill();
      await until(`${service} to be healed`, () => history.started(service).length > count);
    }
    await until("the healed shop to have every order", async () => (await orders()).length === placed.length);

    await succeeds(baton.cli("rm", "shop"));
    rmSync(shop.inShop("app/migrations/003-broken.sql"));
    await succeeds(shop.deploy());
    await until("every order to be shipped", async () => (await orders()).every(({ shipped }) => shipped));
    expect((await orders()).map(({ item }): string => item).toSorted()).toEqual(placed.toSorted());
  },
);
