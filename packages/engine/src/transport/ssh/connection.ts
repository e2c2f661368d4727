import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Destination,
  destinationFlags,
  loginFailure,
  optionFlags,
  privateFolder,
  runSsh,
  sshEnv,
  SshError,
  withoutExtras,
} from "./program.ts";

export interface ConnectionOptions {
  /** Lets ssh ask on the terminal for a password, a passphrase or trust in a new host. */
  mayPrompt: boolean;
  /** Gives further flags for one login. Files that it writes to `folder` are removed once ssh has logged in. */
  prepare?: (folder: string) => Promise<string[]>;
}

/**
 * Becomes the program, beside a watcher that stops it if descriptor 3 closes without a last line, and then removes
 * the folder. So neither outlives this process, even if that is killed.
 */
const endWithParent = '(trap "" HUP; read _ <&3 || kill $$; rm -rf "$0") >/dev/null 2>&1 & exec "$@" 3<&-';

/** One run of ssh as a control master. Commands and forwardings go through it, and need no login of their own. */
export class Login {
  /** Set once it has ended. */
  failure: Error | undefined;
  readonly #folder = privateFolder();
  readonly #control = join(this.#folder, "control");
  readonly #forwardings = new Map<string, Promise<string>>();
  #lifeline: Socket | undefined;
  #files: string | undefined;
  #wasOpen = false;

  constructor(destination: Destination, options: ConnectionOptions) {
    this.#start(destination, options).catch((error: Error) => this.close(error));
  }

  /** Also true if a cleaner of temporary files has removed its socket. */
  get isOver(): boolean {
    return this.failure !== undefined || (this.#wasOpen && !existsSync(this.#control));
  }

  /** ssh makes its control socket once it has logged in. */
  async opened(signal?: AbortSignal): Promise<void> {
    while (this.failure || !existsSync(this.#control)) {
      if (this.failure) throw this.failure;
      await sleep(10, undefined, { signal });
    }
    if (!this.#wasOpen && this.#files) rmSync(this.#files, { recursive: true, force: true });
    this.#wasOpen = true;
  }

  /** Runs a command in the remote user's shell. The exit code 255 is ssh's own. */
  run(command: string): ChildProcessWithoutNullStreams {
    return spawn("ssh", [...this.#throughMaster(), "-T", "master", command]);
  }

  /** Runs a command whose input and output are one socket. `ended` gives what it printed on standard error. */
  runOnSocket(command: string): { socket: Socket; ended: Promise<string> } {
    const ssh = ["ssh", ...this.#throughMaster(), "-T", "master", command];
    const child = spawn("/bin/sh", ["-c", 'exec "$@" <&3 >&3 3<&-', "sh", ...ssh], {
      stdio: ["ignore", "ignore", "pipe", "pipe"],
    });
    const [stderr, socket] = child.stdio.slice(2) as [Socket, Socket];
    let output = "";
    stderr.on("data", (chunk: Buffer) => (output = (output + chunk.toString()).slice(-1000)));
    for (const handle of [child, stderr]) handle.unref();
    const ended = new Promise<string>((resolve) => {
      child.on("error", ({ message }) => resolve(message));
      socket.once("close", () => {
        // A command that has closed its output still gets a moment to say why.
        const timer = setTimeout(() => (child.kill(), resolve(output)), 1000);
        const finish = (): void => (clearTimeout(timer), resolve(output));
        if (stderr.closed) finish();
        else stderr.once("close", finish);
      });
    });
    return { socket, ended };
  }

  /** The path of a local socket that leads to `remote`, which is HOST:PORT or a socket's path as the host sees it. */
  forward(remote: string): Promise<string> {
    let path = this.#forwardings.get(remote);
    if (!path) {
      const local = join(this.#folder, `${this.#forwardings.size}.sock`);
      path = runSsh([...this.#throughMaster(), "-O", "forward", "-L", `${local}:${remote}`, "master"]).then(
        () => local,
      );
      this.#forwardings.set(remote, path);
    }
    return path;
  }

  close(failure: Error = new SshError("network", "the connection was closed")): void {
    this.failure ??= failure;
    this.#lifeline?.end();

    rmSync(this.#folder, { recursive: true, force: true });
  }

  /** If the master refused, ssh would log in anew, without the master's flags. The proxy command prevents that. */
  #throughMaster(): string[] {
    return ["-F", "/dev/null", "-S", this.#control, ...optionFlags({ ProxyCommand: "false" })];
  }

  async #start(destination: Destination, { mayPrompt, prepare }: ConnectionOptions): Promise<void> {
    this.#files = prepare && join(this.#folder, "files");
    if (this.#files) mkdirSync(this.#files);
    const own = (this.#files && (await prepare?.(this.#files))) || [];
    if (this.failure) return;
    const settings = optionFlags({
      ControlMaster: "yes",
      ControlPersist: "no",
      ServerAliveInterval: 5,
      ServerAliveCountMax: 4,
      ...(!mayPrompt && { BatchMode: "yes" }),
    });
    const flags = ["-N", "-S", this.#control, ...own, ...withoutExtras, ...settings, ...destinationFlags(destination)];
    const child = spawn("/bin/sh", ["-c", endWithParent, this.#folder, "ssh", ...flags], {
      // Without a terminal, the ssh for a jump host cannot prompt either.
      detached: !mayPrompt,
      env: sshEnv(),
      stdio: ["ignore", "ignore", "pipe", "pipe"],
    });
    const [stderr, lifeline] = child.stdio.slice(2) as [Socket, Socket];
    this.#lifeline = lifeline.on("error", () => {}).resume();
    let output = "";
    stderr.on("data", (chunk: Buffer) => (output = (output + chunk.toString()).slice(-8000)));
    for (const handle of [child, stderr, lifeline]) handle.unref();
    child.on("error", ({ message }) => this.close(new SshError("network", message)));
    child.on("exit", (exitCode) => {
      if (lifeline.writable) lifeline.end("\n");
      const fail = (): void => this.close(this.#wasOpen ? undefined : loginFailure(output, exitCode));
      // A proxy command may keep standard error open after ssh has ended.
      setTimeout(fail, 500).unref();
      if (stderr.closed || this.#wasOpen) fail();
      else stderr.once("close", fail);
    });
  }
}

/** One login to a host with the system's ssh, made when first needed and again when it is lost. */
export class SshConnection {
  readonly destination: Destination;
  readonly #options: ConnectionOptions;
  #login: Login | undefined;

  constructor(destination: Destination, options: ConnectionOptions) {
    this.destination = destination;
    this.#options = options;
  }

  /** An idle connection does not keep the process alive. */
  async open(signal?: AbortSignal): Promise<Login> {
    if (this.#login?.isOver) this.close();
    const login = (this.#login ??= new Login(this.destination, this.#options));
    await login.opened(signal);
    return login;
  }

  close(): void {
    this.#login?.close();
    this.#login = undefined;
  }
}
