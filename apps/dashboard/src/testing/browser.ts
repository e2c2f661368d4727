import { join } from "node:path";
import { atEnd, findProgram, logFolder, memoize } from "@baton/infra/bed";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";

const TIMEOUT_MS = 90_000;

const browser = memoize(async () => {
  const executablePath = ["chromium", "chromium-browser", "google-chrome"].map(findProgram).find(Boolean);
  if (!executablePath) throw new Error('Chromium is not installed. "npm test" installs what the tests need.');
  const launched = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
  atEnd(() => launched.close());
  return launched;
});

/** A page that fails its test if it throws, breaks its security policy or asks anything of another server. */
export async function openPage(url: string, options: BrowserContextOptions = {}): Promise<Page> {
  const context = await (await browser()).newContext({ viewport: { width: 1280, height: 900 }, ...options });
  context.setDefaultTimeout(TIMEOUT_MS);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", ({ message }) => faults.push(message));
  page.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  page.on("console", (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && faults.push(line.text()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

export async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

export const button = (within: Page | Locator, name: string) => within.getByRole("button", { name, exact: true });
export const panel = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

export const expectText = (locator: Locator) =>
  expect.poll(async () => (await locator.allInnerTexts()).join("\n"), { timeout: TIMEOUT_MS, interval: 100 });

/** Presses Tab until the element has the focus. */
export async function tabTo(page: Page, locator: Locator): Promise<void> {
  const element = await locator.elementHandle();
  for (let presses = 0; presses < 60; presses++) {
    if (await element.evaluate((node) => node === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  throw new Error(`Tab never reaches ${String(locator)}`);
}

/** Saves a screenshot beside the test's logs, for debugging. */
export const saveScreenshot = (page: Page, name: string) =>
  page.screenshot({ path: join(logFolder(), `${name}.png`), fullPage: true });
