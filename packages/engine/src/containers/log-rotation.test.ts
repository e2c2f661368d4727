import { expect, test } from "vitest";
import { defaultLogging } from "./log-rotation.ts";

test.each([
  ["json-file", {}, { "max-size": "20m", "max-file": "5" }],
  ["json-file", { "max-file": "9", tag: "x" }, { "max-size": "20m", "max-file": "9", tag: "x" }],
  ["json-file", { "max-size": "1g" }, undefined],
  ["journald", {}, undefined],
])("on an engine with %s and %j, a container's log options are %j", (driver, engineOptions, options) => {
  expect(defaultLogging(driver, engineOptions)?.options).toEqual(options);
});
