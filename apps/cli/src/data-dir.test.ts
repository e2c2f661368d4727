import { expect, test } from "vitest";
import { dataDir } from "./data-dir.ts";

test.each([
  [{ BATON_DATA_DIR: "/srv/baton", XDG_DATA_HOME: "/data" }, "/srv/baton"],
  [{ XDG_DATA_HOME: "/data", HOME: "/home/me" }, "/data/baton"],
  [{ XDG_DATA_HOME: "relative", HOME: "/home/me" }, "/home/me/.local/share/baton"],
])("%o gives %s", (env, folder) => {
  expect(dataDir(env)).toBe(folder);
});
