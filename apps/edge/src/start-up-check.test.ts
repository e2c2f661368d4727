import { expect, test } from "vitest";
import { llhttpParsers } from "./http1/llhttp.ts";
import { internalsWork } from "./start-up-check.ts";

const withRequestParser = (overrides) => ({
  ...llhttpParsers,
  forRequests: (maxHeadBytes) => {
    const parser = llhttpParsers.forRequests(maxHeadBytes);
    // It is not recycled, so that no other test gets it.
    return Object.assign(parser, { recycle() {} }, overrides);
  },
});

test("this Node passes the start-up check", async () => {
  expect(await internalsWork()).toBe(true);
});

test.each([
  ["accepts anything", { feed: () => undefined }],
  ["cannot read a socket", { attach() {} }],
  ["does not give a socket back", { detach() {} }],
  ["has no way to read a socket", { attach: undefined }],
])("a parser that %s fails the start-up check", async (_what, overrides) => {
  expect(await internalsWork(withRequestParser(overrides), 200)).toBe(false);
});
