// Bundles the workspace packages into dist/. Dependencies stay external, and each
// dynamic import is a chunk of its own, so a process loads only what its role needs.
import { chmodSync, cpSync, readFileSync, rmSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const { build } = await import("esbuild").catch((error) => {
  // npm hands --global on to the install inside its clone, which then gets no dependencies.
  const next =
    process.env.npm_config_global === "true"
      ? 'npm cannot build a package while it installs it globally. Run: npm install -g "./$(npm pack --silent --allow-git=all GIT_URL)"'
      : "Run: npm ci --include=dev";
  console.error(`${error.message}\n${next}`);
  process.exit(1);
});

const root = fileURLToPath(new URL("..", import.meta.url));
const { dependencies } = JSON.parse(readFileSync(`${root}package.json`, "utf8"));

const { values, positionals } = parseArgs({ allowPositionals: true, options: { "for-tests": { type: "boolean" } } });
const outdir = resolve(root, positionals[0] ?? "dist");
const shared = { absWorkingDir: root, bundle: true, format: "esm", logLevel: "warning" };

/** These are bundled, so their licences must travel with them. */
const dashboardLicences = [
  "preact/LICENSE",
  "@dagrejs/dagre/LICENSE",
  "@dagrejs/graphlib/LICENSE",
  // ansi-regex, which it brings with it, has the same notice.
  "strip-ansi/license",
]
  .map((file) => `/*! ${dirname(file)}\n\n${readFileSync(`${root}node_modules/${file}`, "utf8")}*/`)
  .join("\n");

/** The tests start Baton hundreds of times, and loading these file by file is more than half of each start. */
const slowToLoad = [
  "@hono/node-server",
  "@hono/zod-openapi",
  "bullmq",
  "commander",
  "dockerode",
  "hono",
  "ioredis",
  "yaml",
  "zod",
];
const forTests = {
  external: Object.keys(dependencies).filter((name) => !slowToLoad.includes(name)),
  mainFields: ["module", "main"],
  // Bundled CommonJS packages still call `require` for Node's own modules.
  banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
};

rmSync(outdir, { recursive: true, force: true });
await Promise.all([
  build({
    ...shared,
    entryPoints: { baton: "apps/cli/src/main.ts" },
    outdir,
    splitting: true,
    platform: "node",
    target: "node20.19",
    external: Object.keys(dependencies),
    ...(values["for-tests"] && forTests),
  }),
  build({
    ...shared,
    entryPoints: ["index.html", "icon.svg", "main.tsx", "main.css"].map((name) => `apps/dashboard/src/${name}`),
    outdir: `${outdir}/dashboard`,
    loader: { ".html": "copy", ".svg": "copy" },
    target: ["chrome123", "firefox128", "safari17.5"],
    minify: true,
    footer: { js: dashboardLicences },
  }),
]);
chmodSync(`${outdir}/baton.js`, 0o755);
// This is bundled into the command too, so that starting it loads one package fewer.
cpSync(`${root}node_modules/strip-ansi/license`, `${outdir}/strip-ansi.license`);
// `baton setup` takes these to the host.
cpSync(`${root}apps/cli/src/setup/host`, `${outdir}/host`, { recursive: true });
cpSync(`${root}infra/systemd`, `${outdir}/systemd`, { recursive: true });

// Nodes run this beside their volumes.
cpSync(`${root}packages/engine/src/volumes/copier.py`, `${outdir}/copier.py`);
