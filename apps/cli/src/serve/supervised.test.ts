import { spawn } from "node:child_process";
import { once } from "node:events";
import { pino } from "pino";
import { expect, test, vi } from "vitest";
import { endOf, Supervised } from "./supervised.ts";

const stays = "console.log(); setInterval(() => {}, 1000)";
const fails = "process.exit(3)";

/** Each launch runs the next script. One counts as started when it prints. */
function supervising(...scripts) {
  const children = [];
  const launch = () => {
    const child = spawn(process.execPath, ["-e", scripts[children.length]]);
    children.push(child);
    return {
      started: once(child.stdout, "data").then(() => {}),
      ended: endOf(child),
      signal: (name) => child.kill(name),
    };
  };
  return { children, supervised: new Supervised("child", launch, pino({ level: "silent" })) };
}

test("a first start that fails is reported and not repeated", async () => {
  const { supervised, children } = supervising(fails);

  await expect(supervised.start()).rejects.toThrow("The child ended as it started (exit code 3)");
  expect(children).toHaveLength(1);
});

test("a child that has started once is restarted, also through starts that fail", async () => {
  const { supervised, children } = supervising(stays, fails, fails, stays);
  await supervised.start();

  children[0].kill("SIGKILL");
  await vi.waitUntil(() => children.length === 4, 20_000);
  await supervised.stop(20_000);

  expect(children.map((child) => child.signalCode ?? child.exitCode)).toEqual(["SIGKILL", 3, 3, "SIGTERM"]);
});

test("a child is replaced once however often that is asked, and killed if it will not go", async () => {
  const { supervised, children } = supervising(`process.on("SIGTERM", () => {}); ${stays}`, stays);
  await supervised.start();

  supervised.replace(50);
  supervised.replace(50);
  await vi.waitUntil(() => children.length === 2, 20_000);
  await supervised.stop(20_000);

  expect(children.map((child) => child.signalCode)).toEqual(["SIGKILL", "SIGTERM"]);
});

test("a child that ignores SIGTERM is killed after the grace period", async () => {
  const { supervised, children } = supervising(`process.on("SIGTERM", () => {}); ${stays}`);
  await supervised.start();

  await supervised.stop(50);

  expect(children.map((child) => child.signalCode)).toEqual(["SIGKILL"]);
});
