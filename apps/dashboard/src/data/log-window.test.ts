import type { LogEntry } from "@baton/api/client";
import { expect, test } from "vitest";
import { KEPT_LINES, LogWindow } from "./log-window.ts";

const at = (number: number) => new Date(Date.UTC(2030, 0) + number).toISOString().replace("Z", "000000Z");
const line = (number: number): LogEntry => ({
  kind: "line",
  at: at(number),
  service: "web",
  slot: "1",
  task: "t1",
  node: "n1",
  text: `\x1b[31m${number}`,
});

test("a node's gap lasts while it is away, a task's gap stays, and dropped lines are marked", async () => {
  const window = new LogWindow("web");
  const after = async (...entries: LogEntry[]) => {
    const { lines, isCut } = await window.update({
      async *logs() {
        yield entries;
      },
    });
    return [...(isCut ? ["cut"] : []), ...lines.map(({ text }) => text)];
  };
  const away: LogEntry = { kind: "gap", at: at(9), cause: "unreachable", node: "n2", text: "away" };
  const rotated: LogEntry = { kind: "gap", at: at(0), cause: "rotation", service: "web", node: "n1", text: "rotated" };

  expect(await after(away)).toEqual(["away"]);
  expect(await after(line(1), rotated, away)).toEqual(["rotated", "1", "away"]);
  expect(await after(away)).toEqual(["rotated", "1", "away"]);
  expect(await after(line(1), rotated)).toEqual(["rotated", "1"]);
  const many = Array.from({ length: KEPT_LINES }, (_, index) => index + 50);
  expect(await after(...many.map(line))).toEqual(["cut", ...many.map(String)]);
});
