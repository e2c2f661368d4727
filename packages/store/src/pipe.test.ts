import { expect, onTestFinished, test, vi } from "vitest";
import { type Frame, Pipe } from "./pipe.ts";

function pair(loses: (frame: Frame) => boolean = () => false) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const carry = (to: () => Pipe<number, number>) => (frame: Frame) => {
    if (!loses(frame)) void Promise.resolve().then(() => to().receive(frame));
  };
  const near: Pipe<number, number> = new Pipe(carry(() => far));
  const far: Pipe<number, number> = new Pipe(carry(() => near));
  return { near, far };
}

async function drain(pipe: Pipe<number, number>) {
  const all: (number | string)[] = [];
  try {
    for await (const number of pipe) all.push(number);
  } catch (error) {
    all.push((error as Error).message);
  }
  return all;
}

test("a sender waits for a reader that is behind, however long, and nothing is lost", async () => {
  const { near, far } = pair();
  let sent = 0;
  void (async () => {
    for (; sent < 100; sent++) await near.send(sent);
    near.close();
  })();
  await vi.advanceTimersByTimeAsync(60_000);
  expect(sent).toBe(16);
  expect(await drain(far)).toEqual(Array.from({ length: 100 }, (_, i) => i));
});

test("a lost message is an error, even the last one", async () => {
  const { near, far } = pair(({ data }) => data === 2);
  for (const number of [1, 2]) await near.send(number);
  near.close();
  expect(await drain(far)).toEqual([1, "the connection to Redis broke"]);
});

test("both ends give up on one that has gone silent", async () => {
  const { near, far } = pair(() => true);
  await vi.advanceTimersByTimeAsync(17_000);
  expect([near.signal.aborted, await drain(far)]).toEqual([true, ["the worker went silent"]]);
});
