import { canSeal, mayUnshare } from "../bed/sealing.ts";
import { runVisibly } from "./commands.ts";
import { howToInstall, install, missingOf, type SystemPackage } from "./packages.ts";
import { enginePackages, ensureEngine } from "./system-engine.ts";

const everywhere: SystemPackage[] = [
  { name: "redis-server", programs: ["redis-server"], units: ["redis-server"] },
  { name: "redis-sentinel", programs: ["redis-sentinel"], units: ["redis-sentinel"] },
  { name: "docker-registry", programs: ["docker-registry"], units: ["docker-registry"] },
  { name: "openssl", programs: ["openssl"] },
  { name: "chromium", programs: ["chromium", "chromium-browser", "google-chrome"] },
  { name: "git", programs: ["git"] },
  { name: "curl", programs: ["curl"] },
  { name: "nghttp2-client", programs: ["nghttp"] },
  { name: "pebble", programs: ["pebble"] },
  { name: "nginx", programs: ["nginx"], units: ["nginx"] },
  { name: "postgresql", programs: ["pg_ctlcluster", "initdb"], units: ["postgresql"] },
  { name: "prometheus", programs: ["promtool"], units: ["prometheus"] },
  { name: "python3", programs: ["python3"] },
  { name: "zsh", programs: ["zsh"] },
  { name: "fish", programs: ["fish"] },
  { name: "openssh-client", programs: ["ssh-keygen"] },
];

const forHosts: SystemPackage[] = [
  { name: "iproute2", programs: ["ip"] },
  { name: "nftables", programs: ["nft"] },
  { name: "systemd", programs: ["systemctl"] },
  { name: "sudo", programs: ["sudo"] },
  { name: "openssh-server", programs: ["sshd"], units: ["ssh.socket", "ssh.service"] },
];

/** `npm test [-- VITEST ARGUMENTS]`. With arguments, it runs those tests alone. */
export async function main(args: string[]): Promise<number> {
  const missing = [...missingOf([...everywhere, ...(mayUnshare() ? forHosts : [])]), ...enginePackages()];
  if (!(await install(missing))) throw new Error(howToInstall(missing));
  if (!canSeal()) {
    console.log("Testing on your own Docker engine. Tests with several hosts need root on Linux and are left out.");
    await ensureEngine();
  }
  const checks = args.length > 0 ? [] : ["lint", "typecheck", "build"].map((script) => ["npm", "run", script]);
  const chosen = args.length > 0 ? args : ["--project=!long*"];
  for (const step of [...checks, ["node_modules/.bin/vitest", "run", ...chosen]]) {
    const code = await runVisibly(step);
    if (code !== 0) return code;
  }
  return 0;
}
