import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { scratchFolder } from "../../../../api/src/testing/cluster.ts";
import { readFacts, type HostFacts } from "../facts.ts";
import { type Execute, openHost, Report } from "../remote-host.ts";

/**
 * Runs the real steps on this machine, with a folder for `/`. The programs that would change the machine only note
 * their calls, and then run the given shell code.
 */
export async function localHost(programs: Record<string, string> = {}) {
  const root = scratchFolder();
  const write = (path: string, content: string) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode: 0o755 });
  };
  write("calls", "");
  const standIns = { systemctl: "", "apt-get": "", dpkg: "", useradd: "", docker: "", id: "echo 0", ...programs };
  for (const [name, code] of Object.entries(standIns)) {
    write(`stand-ins/${name}`, `#!/bin/sh\necho "${name} $*" >>${root}/calls\n${code}\n`);
  }
  const env = { PATH: `${root}/stand-ins:${process.env.PATH}`, BATON_SETUP_ROOT: root };
  const execute: Execute = async (command, input, payload = []) => {
    const child = spawn("/bin/sh", ["-c", command], { env });
    child.stdin.write(input);
    pipeline(Readable.from(payload), child.stdin).catch(() => {});
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { exitCode: child.exitCode, stdout, stderr };
  };
  const calls = () => readFileSync(join(root, "calls"), "utf8").trim().split("\n");
  return { root, write, calls, host: await openHost({ host: "web1" }, execute) };
}

/** A Debian 12 server with nothing on it. */
export const bareServer = (facts: Partial<HostFacts> = {}): HostFacts => ({
  ...readFacts(new Report("")),
  os: "debian",
  osVersion: "12",
  arch: "x64",
  hasSystemd: true,
  programs: ["apt-get", "ip", "ssh", "python3", "update-ca-certificates"],
  addresses: ["203.0.113.7", "10.0.0.7"],
  ...facts,
});
