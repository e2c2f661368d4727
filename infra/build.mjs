// Bundles the workspace packages into dist/. Dependencies stay external, and each
// dynamic import is a chunk of its own, so a process loads only what its role needs.
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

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

const outdir = resolve(root, process.argv[2] ?? "dist");
const shared = { absWorkingDir: root, bundle: true, format: "esm", logLevel: "warning" };

/** Preact is bundled, so its licence must travel with it. */
const preactLicence = `/*! Preact\n\n${readFileSync(`${root}node_modules/preact/LICENSE`, "utf8")}*/`;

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
  }),
  build({
    ...shared,
    entryPoints: ["index.html", "icon.svg", "main.tsx", "main.css"].map((name) => `apps/dashboard/src/${name}`),
    outdir: `${outdir}/dashboard`,
    loader: { ".html": "copy", ".svg": "copy" },
    target: ["chrome123", "firefox128", "safari17.5"],
    minify: true,
    footer: { js: preactLicence },
  }),
]);
chmodSync(`${outdir}/baton.js`, 0o755);
