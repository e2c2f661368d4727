import { Hono } from "hono";
import { expect, test } from "vitest";
import { streamLifetime } from "./streaming.ts";

test("the stream of a HEAD request, which nobody will read, is over at once", async () => {
  const lives: AbortController[] = [];
  const app = new Hono().get("/", (context) => {
    lives.push(streamLifetime({ stopping: new AbortController().signal } as any, context));
    return context.body(null);
  });
  for (const method of ["HEAD", "GET"]) await app.request("/", { method });
  expect(lives.map(({ signal }) => signal.aborted)).toEqual([true, false]);
  for (const life of lives) life.abort();
});
