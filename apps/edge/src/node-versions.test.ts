// The edge uses parts of Node that differ between versions, so its data path is tested on each.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { nodeVersions } from "../../../infra/bed/node-versions.ts";

const root = fileURLToPath(new URL("../../..", import.meta.url));
const check = "apps/edge/src/start-up-check";
const folders = ["http", "http1", "http2", "routing", "tcp"].map((folder) => `apps/edge/src/${folder}/`);
/** Node 20 has no zstd. */
const compression = "apps/edge/src/middlewares/compress";

test.for(await nodeVersions())("the data path works on Node $major", { timeout: 600_000 }, async ({ program }) => {
  // The rest of this run covers the Node that it runs on.
  const tests = program === process.execPath ? [check] : [check, ...folders, compression];
  const args = [
    "node_modules/vitest/vitest.mjs",
    "run",
    "--project",
    "unit",
    "--project",
    "node-http",
    "--maxWorkers",
    "2",
    ...tests,
  ];
  const env = { PATH: process.env.PATH, NO_COLOR: "1" };
  const failure = await new Promise((done) =>
    execFile(program, args, { cwd: root, env }, (error, out, err) => done(error && out + err)),
  );
  expect(failure).toBeNull();
});
