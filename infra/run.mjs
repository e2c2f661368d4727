// Runs a task from tasks/. It imports only Node's own modules, since in a fresh clone there are no others.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";

const [task, ...args] = process.argv.slice(2);
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

function fail(message) {
  console.error(message);
  process.exit(1);
}

function matchesLockfile() {
  if (!existsSync("node_modules/.package-lock.json")) return false;
  const installed = readJson("node_modules/.package-lock.json").packages;
  return Object.entries(readJson("package-lock.json").packages).every(
    ([path, { version, optional }]) =>
      path === "" || optional || (installed[path] && installed[path].version === version),
  );
}

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  fail(`Baton needs Node 20.19 or later, and this is ${process.version}. Get it from https://nodejs.org.`);
}

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
if (!matchesLockfile()) {
  console.log("Installing Node packages with npm ci");
  // The dependencies' scripts only compile optional add-ons, which takes longer than the rest. npm 12 skips them too.
  const flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  const { status } = spawnSync("npm", ["ci", ...flags], { stdio: "inherit" });
  if (status !== 0) fail("npm ci failed. Its reason is above.");
}

const outfile = `.cache/tasks/${task}.mjs`;
const { build } = await import("esbuild");
await build({
  entryPoints: [`infra/tasks/${task}.ts`],
  outfile,
  bundle: true,
  format: "esm",
  platform: "node",
  external: [...Object.keys(readJson("package.json").dependencies), "esbuild"],
  logLevel: "warning",
});

const { main } = await import(pathToFileURL(outfile).href);
process.exitCode = await main(args).catch((error) => fail(error.message));
