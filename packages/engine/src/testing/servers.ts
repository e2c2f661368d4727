import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Daemon, freePort, programPath, run, scratchFolder, startRegistry, until } from "@baton/infra/bed";

export interface Authority {
  /** The path of its own certificate. */
  ca: string;
  issue(name: string, extension: string): Promise<{ cert: string; key: string }>;
}

export async function certificateAuthority(): Promise<Authority> {
  const folder = scratchFolder("tls");
  const make = async (name: string, ...flags: string[]) => {
    const [cert, key] = [join(folder, `${name}.pem`), join(folder, `${name}.key`)];
    const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
    await run("openssl", "req", "-x509", ...newKey, "-subj", `/CN=${name}`, "-out", cert, ...flags);
    return { cert, key };
  };
  const root = await make("ca");
  const signed = ["-CA", root.cert, "-CAkey", root.key, "-addext", "basicConstraints=CA:FALSE"];
  return { ca: root.cert, issue: (name, extension) => make(name, ...signed, "-addext", extension) };
}

export async function sshKeyPair(type = "ed25519") {
  const path = join(scratchFolder("key"), "id");
  await run("ssh-keygen", "-q", "-t", type, "-N", "", "-f", path);
  const fingerprint = (await run("ssh-keygen", "-lf", path)).split(" ")[1]!;
  return { path, fingerprint, privateKey: readFileSync(path, "utf8"), publicKey: readFileSync(`${path}.pub`, "utf8") };
}

/** OpenSSH's server on the loopback address, with two host keys. It lets root in with `userKey`. */
export async function startSshd(settings: string[] = []) {
  const [userKey, hostKey, otherHostKey] = [await sshKeyPair(), await sshKeyPair(), await sshKeyPair("ecdsa")];
  const port = await freePort();
  const config = join(scratchFolder("sshd"), "config");
  const lines = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${hostKey.path}`,
    `HostKey ${otherHostKey.path}`,
    `AuthorizedKeysFile ${userKey.path}.pub`,
    "StrictModes no",
    "PasswordAuthentication no",
    "PidFile none",
  ];
  // An empty home keeps the machine's own shell start-up files, which can take seconds, out of each command.
  const home = `SetEnv HOME=${scratchFolder("home")}`;
  writeFileSync(config, `${[...lines, ...settings, home].join("\n")}\n`);
  mkdirSync("/run/sshd", { recursive: true, mode: 0o755 });
  const daemon = new Daemon("sshd", ["sshd", "-D", "-e", "-f", config]);
  await daemon.unlessEnded(until("sshd", () => daemon.output().includes("Server listening")));
  const logins = () => daemon.output().split("Accepted publickey").length - 1;
  /** Kills the processes that serve its connections, which are its children. */
  const dropConnections = () => {
    const children = readFileSync(`/proc/${daemon.pid}/task/${daemon.pid}/children`, "utf8");
    for (const pid of children.split(" ").filter(Boolean)) process.kill(Number(pid), "SIGKILL");
  };
  return { port, userKey, hostKey, otherHostKey, logins, dropConnections };
}

/** A PATH whose `ssh` reads these settings and hosts in place of the user's. ssh itself does not look at HOME. */
export function pathWithSshConfig(config: string[], knownHosts: string[]): string {
  const folder = scratchFolder("ssh");
  writeFileSync(join(folder, "known_hosts"), `${knownHosts.join("\n")}\n`);
  writeFileSync(join(folder, "config"), `${[`UserKnownHostsFile ${folder}/known_hosts`, ...config].join("\n")}\n`);
  writeFileSync(join(folder, "ssh"), `#!/bin/sh\nexec ${programPath("ssh")} -F ${folder}/config "$@"\n`, {
    mode: 0o755,
  });
  return `${folder}:${process.env.PATH}`;
}

export const login = { username: "ann", password: "s3cret:?>~" };

/** A registry that lets in `login` alone. */
export function startPrivateRegistry() {
  const path = join(scratchFolder(), "htpasswd");
  writeFileSync(path, "ann:$2b$04$abcdefghijklmnopqrstuuejVPwAM0GWMdbWug20WdVBeQYRuJQVi\n");
  return startRegistry({ auth: { htpasswd: { realm: "tests", path } } });
}
