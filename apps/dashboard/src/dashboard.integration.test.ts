// Runs in Chromium against a real Baton and engine. Each test depends on the state left by the one before.
import {
  appImage,
  appService,
  freePort,
  History,
  localEngine,
  request,
  run,
  sealed,
  startBaton,
  startRedisProcess,
  succeeds,
  Traffic,
  uniqueName,
  until,
  versionsOf,
} from "@baton/infra/bed";
import type { Page, Route } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { button, expectText, panel, saveScreenshot, openPage, signIn, tabTo } from "./testing/browser.ts";
import { expectLatencyOf } from "./testing/latency.ts";
import { callingServices, databaseAndApi } from "./testing/stacks.ts";
import { startTlsProxy } from "./testing/tls-proxy.ts";

const markup = "<img src=x onerror=alert(1)>";
const password = "hunter2-must-stay-hidden";
const stack = uniqueName("shop");
const service = `${stack}_web`;
let baton, redis, port;

beforeAll(async () => {
  [redis, port] = await Promise.all([startRedisProcess(), freePort(), appImage()]);
  baton = await startBaton({ BATON_REDIS_URL: redis.url });
});

function deploy(settings, canary?, ...flags) {
  const update_config = { order: "start-first", monitor: "1s" };
  const web = appService(settings, { port, deploy: { update_config }, "x-baton": { canary } });
  return succeeds(baton.deploy(stack, { web }, ...flags));
}

async function open(route, options = {}, token = baton.env.BATON_TOKEN) {
  const page = await openPage(`${baton.env.BATON_URL}/#/${route}`, options);
  await signIn(page, token);
  return page;
}

test("it takes only a right token, says how to begin, and forgets the token on signing out", async () => {
  const { headers } = await fetch(baton.env.BATON_URL);
  expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self';/);
  const page = await open("", {}, "not-the-token");
  await expectText(page.getByRole("alert")).toMatch(/token is wrong/);
  await saveScreenshot(page, "sign-in");

  await signIn(page, baton.env.BATON_TOKEN);
  await expectText(panel(page, "Stacks")).toContain("Nothing is deployed yet");
  await expectText(panel(page, "Nodes")).toMatch(/ready.*Docker \d/s);
  await deploy({ VERSION: markup });
  await expectText(panel(page, stack)).toMatch(/web\s+ready\s+1\/1 ready/);
  await saveScreenshot(page, "overview");

  await page.reload();
  await button(page, "Sign out").click();
  await page.reload();
  await expectText(page.getByRole("button")).toBe("Sign in");
});

test("by keyboard alone it scales a service, and shows its tasks, traffic and logs", async () => {
  for (let count = 0; count < 7; count++) await request(port);
  const page = await open("");
  await tabTo(page, panel(page, stack).getByRole("link", { name: "web" }));
  await page.keyboard.press("Enter");
  await tabTo(page, button(page, "Scale"));
  await page.keyboard.press("Enter");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.type("99999999");
  await page.keyboard.press("Enter");
  await expectText(page.getByRole("dialog").getByRole("alert")).toMatch(
    /^Invalid \S*replicas\.web: expected at most 1000\.$/,
  );
  await button(page.getByRole("dialog"), "Close").waitFor();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.type("2");
  await expectText(page.getByRole("dialog")).toMatch(/replicas: 1 → 2\s+starts 1 task/);
  await page.keyboard.press("Enter");
  await expectText(panel(page, "Sent actions")).toContain(`Done. ${service} has 2 replicas.`);
  await expectText(panel(page, "CPU and memory")).toMatch(/web\.1\s.*\d\.\d\d\s+[\d.]+ MiB\s+web\.2\s/s);

  await expectText(page.getByRole("status")).toContain("is ready: 2 tasks");
  await tabTo(page, page.getByRole("button", { name: /^Slot 2, release 1/ }));
  await page.keyboard.press("Enter");
  await expectText(panel(page, "Task")).toMatch(/preparing.*starting.*ready/s);
  await expectText(panel(page, "Traffic")).toContain("7 requests in this time: 0 failed");
  const replicas = page.getByRole("slider", { name: "Replicas" });
  await expect.poll(() => replicas.getAttribute("aria-valuetext"), { timeout: 30_000 }).toContain("2 ready, 2 wanted");
  await tabTo(page, replicas);
  await page.keyboard.press("Home");
  await expect.poll(() => replicas.getAttribute("aria-valuenow")).toBe("0");

  await expectText(page.getByRole("log")).toContain(`${markup} is listening`);
  expect(await page.locator("main img").count()).toBe(0);
  await page.getByLabel("Filter the logs").fill("no such words");
  await expectText(panel(page, "Logs")).toContain("No line matches");
});

test("it follows a canary, promotes it, and rolls back after showing what that changes", async () => {
  const page = await open(`services/${service}`, { colorScheme: "dark" });
  const traffic = new Traffic(port, { clients: 1 });
  const deployed = deploy({ VERSION: "v2", PASSWORD: password }, { steps: [{ percent: 50, manual: true }] });
  await page.getByRole("group", { name: "Slot canary-1" }).locator(".ready").waitFor();
  await button(page, "Promote").click();
  await button(page.getByRole("dialog"), "Promote").click();
  await deployed;
  expect(await traffic.stop()).toEqual([]);
  await page.getByRole("button", { name: /^Slot 1, release 1/ }).click();
  await expectText(panel(page, "Task")).toMatch(/ready.*draining.*stopping.*ended.*exit code\s+0/s);
  await saveScreenshot(page, "rollout-dark");

  await page.getByRole("link", { name: `${stack}, release 2` }).click();
  await expectText(panel(page, "Releases")).toContain("environment: PASSWORD, VERSION");
  await button(page, "Roll back").click();
  await expectText(page.getByRole("dialog")).toMatch(/back to release 1\?.*environment: PASSWORD, VERSION/s);
  expect(await page.content()).not.toContain(password);
  await saveScreenshot(page, "rollback-dark");
  await page.keyboard.press("Escape");
  expect(await (await baton.api(`/v1/stacks/${stack}`)).json()).toMatchObject({ release: 2 });
  await button(page, "Roll back").click();
  await button(page.getByRole("dialog"), "Roll back").click();
  await expectText(panel(page, "Releases")).toMatch(/Release 3\s+succeeded\s+rollback to 1/);
  expect((await request(port)).version).toBe(markup);
});

test("on a phone it says what a release waits for, and aborts it", async () => {
  await deploy({ VERSION: "v3", HEALTHY: "false" }, undefined, "--detach");
  const page = await open(`services/${service}`, { viewport: { width: 360, height: 740 }, hasTouch: true });
  await expectText(page.getByRole("status")).toContain("is updating to release 4");
  await page.locator(".bar.current .starting").waitFor();
  await saveScreenshot(page, "phone");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);

  await button(page, "Abort").tap();
  await button(page, "Abort the release").tap();
  await expectText(panel(page, "Rollout")).toContain("Release 4 failed and was rolled back: it was aborted");
});

test("it is not green after a rollback, nor while the worker is frozen, and counts a restart", async () => {
  const page = await open("");
  const shop = panel(page, stack);
  await expectText(shop).toMatch(/rolled back.*failed and was rolled back: it was aborted.*web\s+rolled back\s+2\/2/s);
  expect(await shop.locator(".good").count()).toBe(0);

  const worker = Number(await run("pgrep", "-P", `${baton.daemon.pid}`, "-f", "serve worker"));
  process.kill(worker, "SIGSTOP");
  try {
    await request(port, { path: "/exit" });
    await expectText(shop).toMatch(/No worker has answered since.*web\s+unknown\s+\?\/2 ready/s);
    await expectText(panel(page, "Nodes")).toContain("unreachable");
    expect(await page.locator(".good").count()).toBe(0);
    await saveScreenshot(page, "worker-frozen");
  } finally {
    process.kill(worker, "SIGCONT");
  }
  await expectText(shop).toContain("2/2 ready, 1 restart");
  await shop.getByRole("link", { name: "web" }).click();
  await expectText(panel(page, "Rollout")).toMatch(/has had 1 restart.*\(release \d\) exited with code 1/s);
  await saveScreenshot(page, "restarted");
});

test("an open dialog does not act on a later release, and a sent action cannot look cancelled", async () => {
  const canary = { steps: [{ percent: 50, manual: true }] };
  const untilCanary = (version: string) =>
    until(
      `${version} to be on trial`,
      async () => (await request(port, { headers: { "baton-canary": "always" } })).version === version,
    );
  const stable = async () => (await request(port, { headers: { "baton-canary": "never" } })).version;
  const page = await open(`services/${service}`);
  const dialog = page.getByRole("dialog");
  await page.getByRole("link", { name: `${stack}, release` }).click();
  await page.getByText("Release 2", { exact: true }).click();
  await button(page, "Roll back to 2").click();
  await expectText(dialog).toContain("restarts 2 tasks");
  await deploy({ VERSION: "v5" }, canary, "--detach");
  await expectText(dialog.getByRole("alert")).toContain("is 5, but this was decided on release 4");
  expect(await button(dialog, "Roll back").getAttribute("aria-disabled")).toBe("true");
  await button(dialog, "Cancel").click();

  await page.goBack();
  await untilCanary("v5");
  await button(page, "Promote").click();
  await expectText(dialog).toContain("traffic: 50% → 100%");
  // The preview does not learn of this deploy, as if it came just before the click.
  await page.route("**/plan", () => {});
  await deploy({ VERSION: "v6" }, canary, "--detach");
  await untilCanary("v6");
  await button(dialog, "Promote").click();
  await expectText(dialog.getByRole("alert")).toContain("is 6, but this was decided on release 5");
  expect(await stable()).toBe(markup);
  await page.unrouteAll({ behavior: "ignoreErrors" });

  await page.reload();
  const held = new Promise<Route>((resolve) => void page.route("**/abort?*", resolve));
  await button(page, "Abort").click();
  await expectText(dialog).toContain("stops 1 canary task");
  await button(dialog, "Abort the release").click();
  await expectText(dialog).toMatch(/It cannot be cancelled\.\s+Close/);
  await page.keyboard.press("Escape");
  await expectText(panel(page, "Sent actions")).toContain("Sent, and waiting for an answer.");
  await (await held).continue();
  await expectText(panel(page, "Sent actions")).toContain(`Done. Release 6 of ${stack} was rolled back`);
  expect((await request(port, { headers: { "baton-canary": "always" } })).version).toBe(markup);

  await button(page, "Scale").click();
  await expectText(dialog).toContain("This has nothing to change.");
  await button(dialog, "Scale").click();
  await expectText(panel(page, "Sent actions")).toContain("Scale: Nothing had to change.");
});

test("it names the database that a failed release left on its data, before and after it takes that back", async () => {
  const [name, history] = [uniqueName("bank"), await History.record(await localEngine())];

  const versions = (short: string) => history.caughtUp().then(() => versionsOf(history.started(`${name}_${short}`)));
  await succeeds(baton.deploy(name, databaseAndApi("v1")));
  expect((await baton.deploy(name, databaseAndApi("v2", { fails: true }))).code).toBe(1);
  const api = await versions("api");
  expect(await versions("db")).toEqual(["v1", "v2"]);

  const page = await open(`stacks/${name}`);
  await expectText(panel(page, "Services")).toMatch(/api\s+rolled back.*db\s+not rolled back/s);
  await panel(page, "Releases").getByText("Release 1", { exact: true }).click();
  await button(page, "Roll back to 1").click();
  await expectText(page.getByRole("dialog")).toMatch(
    /its data in \S+_data does not.*_db\s+changes\s+version: release 2 → 1.*_api\s+stays as it is/s,
  );
  await saveScreenshot(page, "rollback-data");
  await button(page.getByRole("dialog"), "Roll back").click();
  await expectText(panel(page, "Releases")).toMatch(/Release 3\s+succeeded.*_db\s+changed\s+version: release 2 → 1/s);
  expect([await versions("db"), await versions("api")]).toEqual([["v1", "v2", "v1"], api]);
  await succeeds(baton.cli("rm", "--detach", name));
});

test.runIf(sealed)("it maps which services call which, also on a phone", async () => {
  const [name, frontPort] = [uniqueName("mall"), await freePort()];

  await succeeds(baton.deploy(name, callingServices(frontPort)));
  for (let count = 0; count < 3; count++) await request(frontPort);

  const page = await open(`stacks/${name}`);
  const calls = panel(page, "Calls");
  await calls.getByText("Show as a table").click();
  // Three requests in five minutes, without the calls that `front` also takes.
  await expectText(calls.getByRole("table")).toMatch(/Outside\s+front\s+0\.6\/min\s+0\s/);
  await expectText(calls.getByRole("table")).toMatch(/api\s+front\s+[\d.]+\/\w+\s+\d+\s+[\d.]+ m?s/);
  await expectText(calls.getByRole("table")).toMatch(/front\s+api\s+[\d.]+\/\w+\s+[1-9]\d*\s+[\d.]+ m?s/);
  await expectText(calls.getByRole("listitem")).toMatch(/^cache\s+direct, not measured$/);
  expect(await calls.locator(".arrow").count()).toBe(3);
  await saveScreenshot(page, "calls");
  const why = await succeeds(baton.cli("why", `${name}_api`));
  expect(why).toMatch(new RegExp(`has a virtual IP:.*from ${name}_front: \\d+ .*to ${name}_front: \\d+ `, "s"));

  await page.setViewportSize({ width: 360, height: 740 });
  await saveScreenshot(page, "calls-phone");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
  await calls.getByRole("link", { name: "api" }).click();
  await expectText(page.getByRole("heading", { level: 1 })).toContain(`${name}_api`);
  await succeeds(baton.cli("rm", name));
});

test("behind TLS and a path, and with seven pages open, its logs and figures are those of the stack", async () => {
  const [name, ownPort, url] = [
    uniqueName("talk"),
    await freePort(),
    await startTlsProxy(baton.env.BATON_URL, "/ops/baton"),
  ];
  const web = appService({ VERSION: "v1" }, { port: ownPort, deploy: { update_config: { monitor: "1s" } } });
  const print = (words: string) =>
    succeeds(baton.cli("exec", `${name}_web`, "bash", "-c", `printf ${words} >/proc/1/fd/1`));
  const totals = async () => (await (await baton.api(`/v1/services/${name}_web/traffic`)).json()).total;

  await succeeds(baton.deploy(name, { web }));
  const page = await openPage(url, { ignoreHTTPSErrors: true, viewport: { width: 360, height: 740 }, hasTouch: true });
  await signIn(page, baton.env.BATON_TOKEN);
  await page.getByRole("link", { name, exact: true }).tap();
  await expectText(page.getByRole("heading", { level: 1 })).toBe(name);
  await page.getByRole("link", { name: "web", exact: true }).first().tap();
  expect(page.url()).toBe(`${url}/#/services/${name}_web`);

  const lines = () => page.getByRole("log").locator("span").allInnerTexts();
  const untilLines = (expected: string[]) => expect.poll(lines, { timeout: 90_000 }).toEqual(expected);
  const first = ["v1 is listening", "bold red link"];
  await print(String.raw`'\e[1mbold\e(B\e[m \e[38:5:196mred \e]8;;https://a.test\e\\link\e]8;;\e\\\n'`);
  await untilLines(first);
  await page.getByLabel("Filter the logs").fill("196m");
  await expectText(panel(page, "Logs")).toContain("No line matches");
  await page.getByLabel("Filter the logs").fill("bold red");
  await untilLines(first.slice(1));
  await page.getByLabel("Filter the logs").fill("");

  await button(page, "Pause").tap();
  await Promise.all([print(String.raw`'%s\n' {1..300}`), expectLatencyOf(1050, ownPort, totals)]);
  expect(await lines()).toEqual(first);
  await button(page, "Follow").tap();
  const numbers = (count: number) => Array.from({ length: count }, (_, index) => `${index + 1}`);
  await untilLines([...first, ...numbers(300)]);
  const printed = await succeeds(baton.cli("logs", `${name}_web`));
  expect(
    printed
      .trimEnd()
      .replaceAll(/^\S+ \| /gm, "")
      .split("\n"),
  ).toEqual(await lines());

  const others: Page[] = [];
  for (let count = 0; count < 6; count++) {
    const other = await page.context().newPage();
    others.push(other);
    await other.goto(page.url());
    await signIn(other, baton.env.BATON_TOKEN);
    await expectText(other.getByRole("log")).toContain("bold red link");
  }
  expect(await page.getByRole("alert").count()).toBe(0);
  await Promise.all(others.map((other) => other.close()));
  await print(String.raw`'%s\n' {301..1500}`);
  await untilLines(numbers(1500).slice(-1000));
  await expectText(panel(page, "Logs")).toContain("Earlier lines are not shown here");
  await saveScreenshot(page, "logs-phone");

  await succeeds(baton.cli("rm", name));
  await expectText(page.getByRole("main")).toContain("There is no such service");
  await succeeds(baton.deploy(name, { web }));
  expect(await totals()).toMatchObject({ requests: 0 });
  await Promise.all([untilLines(first.slice(0, 1)), expectLatencyOf(2400, ownPort, totals)]);
});

test("it shows a schedule's next run, and its last runs with their logs", async () => {
  const name = uniqueName("jobs");
  const entrypoint = ["sh", "-c", "echo $$VERSION; exit 3"];
  const report = appService({ VERSION: markup }, { entrypoint, "x-baton": { schedule: "*/2 * * * * *" } });
  await succeeds(baton.deploy(name, { report }));
  const page = await open(`services/${name}_report`);
  const runs = panel(page, "Runs");
  await expectText(runs).toMatch(/\(UTC\), next run .*failed\s+exited with code 3\s+scheduled, took/s);
  await succeeds(baton.cli("scale", `${name}_report=0`));
  await expectText(runs).toContain("no next run");
  await runs.getByText("exited with code 3").first().click();
  await expectText(runs).toContain(markup);
  await expectText(runs).toContain("Release 1 on local.");
  await saveScreenshot(page, "runs");
  await succeeds(baton.cli("rm", name));
});

test("it stops and starts a stack, and says when one expires", async () => {
  const name = uniqueName("preview");
  const web = appService({}, { pull_policy: "never", deploy: { update_config: { monitor: "100ms" } } });
  await succeeds(baton.deploy(name, { web }, "--expires", "1h"));
  const page = await open(`stacks/${name}`);
  await expectText(page.locator("main")).toContain("expires");
  for (const [verb, state] of [
    ["Stop", /web\s+stopped\s+0\/1/],
    ["Start", /web\s+ready\s+1\/1/],
  ] as const) {
    await button(page, verb).click();
    await button(page.getByRole("dialog"), verb).click();
    await expectText(panel(page, "Services")).toMatch(state);
  }
  await button(page, "Restart").click();
  await saveScreenshot(page, "restart");
  await succeeds(baton.cli("rm", name));
});

test("a read-only token is offered no change, and is signed out when it is revoked", async () => {
  const token = (await succeeds(baton.cli("token", "create", "viewer", "--read-only"))).trim();
  const page = await open(`services/${service}`, {}, token);
  await expectText(page.locator("aside")).toContain("viewer (read)");
  await expectText(page.getByRole("status")).toContain("is ready");
  expect(await button(page, "Scale").count()).toBe(0);

  await succeeds(baton.cli("token", "revoke", "viewer"));
  await expectText(page.getByRole("alert")).toBe("The token is no longer accepted.");
});

test("it says so while Redis or the API is away, and keeps what it last saw", async () => {
  const page = await open("services/no_such");
  await expectText(page.getByRole("main")).toContain("There is no such service");
  await page.getByRole("link", { name: "See what is deployed" }).click();

  await redis.daemon.kill();
  await expectText(page.getByRole("alert")).toMatch(
    /Redis is away\..*\((the connection was (lost|closed)|nothing listens there|not connected)\)/,
  );
  await expectText(panel(page, stack)).toContain("2/2 ready");
  await saveScreenshot(page, "redis-away");
  await redis.start();
  await expectText(page.getByRole("alert")).toBe("");

  await baton.daemon.kill();
  await expectText(page.getByRole("alert")).toContain("Baton's API does not answer.");
});
