// A server for `baton setup`: a real systemd, sshd and Docker, on an overlay of this machine's root file system.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Docker from "dockerode";
import { addLink } from "./network.ts";
import { Daemon, run } from "./processes.ts";
import { atEnd, logFolder, memoize, scratchFolder } from "./scope.ts";
import { until } from "./wait.ts";

export interface Server {
  name: string;
  address: string;
  docker: Docker;
  /** Runs a shell script there as root, without ssh. */
  shell(script: string): Promise<string>;
  /** Cuts the power, and boots again. */
  reboot(): Promise<void>;
}

/** Switches off all that this machine has enabled, and what would touch the kernel that they share. */
const plainSystem = `
  cd /lib/systemd/system
  rm -rf sysinit.target.wants multi-user.target.wants sockets.target.wants timers.target.wants local-fs.target.wants
  rm -rf /etc/systemd/system /etc/rc?.d /lib/systemd/system-generators /etc/fstab /etc/machine-id /etc/nologin
  rm -rf /etc/docker /etc/containerd /etc/ssh /etc/baton /opt/baton /var/lib/baton /usr/local/bin/baton /root/.ssh
  rm -rf /root/.bashrc /root/.bash_profile /root/.bash_login /root/.profile
  mkdir -p /etc/systemd/system /etc/docker /etc/ssh
  systemd-machine-id-setup
  echo "127.0.0.1 localhost $(hostname)" >/etc/hosts
  hostname >/etc/hostname
  echo '{ "exec-opts": ["native.cgroupdriver=cgroupfs"] }' >/etc/docker/daemon.json
  systemctl mask systemd-sysctl.service systemd-modules-load.service systemd-binfmt.service
  systemctl add-wants sysinit.target systemd-journald.service
  systemctl enable ssh.service docker.service`;

/** Each server gets a branch of the unified hierarchy, which it sees as the root. */
const controlGroups = memoize(async (): Promise<string> => {
  const folder = scratchFolder("cgroup");
  await run("mount", "-t", "cgroup2", "cgroup2", folder);
  return folder;
});

/** `firstBoot` is a shell script that runs on the server before systemd first does. It must configure sshd. */
export async function startServer(name: string, firstBoot: string): Promise<Server> {
  const link = await addLink(name);
  const folder = scratchFolder(name);
  for (const part of ["root", "changes", "work"]) mkdirSync(join(folder, part));
  writeFileSync(join(folder, "changes/first-boot.sh"), `${plainSystem}\n${firstBoot}\n`);
  const script = fileURLToPath(new URL("boot-server.sh", import.meta.url));
  const docker = new Docker({ socketPath: join(folder, "run/docker.sock"), host: undefined });
  let daemon: Daemon;
  let boots = 0;

  const init = (): string => readFileSync(`/proc/${daemon.pid}/task/${daemon.pid}/children`, "utf8").trim();
  const shell = (commands: string): Promise<string> =>
    run("nsenter", "--all", `--target=${init()}`, "sh", "-ec", commands);
  const boot = async (): Promise<void> => {
    const group = join(await controlGroups(), `${process.env.BATON_BED_CGROUP}-${name}-${++boots}`);
    mkdirSync(group);
    const unshare = ["unshare", "--uts", "--ipc", "--mount", "--cgroup", "--pid", "--fork", "--kill-child"];
    const enter = 'echo $$ >"$0/cgroup.procs" && exec "$@"';
    daemon = new Daemon(name, link.inside(["sh", "-c", enter, group, ...unshare, "sh", script, folder, name]));
    // This runs before the server is killed, since the file's end undoes things in reverse.
    atEnd(
      async () =>
        daemon.running &&
        writeFileSync(join(logFolder(), `${name}-journal.log`), await shell("journalctl --lines 3000")),
    );
    await daemon.unlessEnded(until(`Docker on ${name}`, () => docker.ping()));
    await until(`sshd on ${name}`, () => shell("systemctl is-active ssh"));
  };
  const reboot = async (): Promise<void> => {
    // unshare ends after process 1, and that after all the others.
    process.kill(Number(init()), "SIGKILL");
    await daemon.exited;

    await run(...link.inside(["sh", "-c", clearNetwork]));
    await boot();
  };
  await boot();
  return { name, address: link.address, docker, shell, reboot };
}

/** The network namespace outlives the server, but bridges and firewall rules must not. */
const clearNetwork = `
  nft flush ruleset
  for name in $(ip -o link show type bridge | cut -d: -f2); do ip link delete "$name"; done`;
