import { createHash, timingSafeEqual } from "node:crypto";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";

const MAX_PENDING = 64;
const MAX_REMEMBERED = 1000;
const MAX_PASSWORD_BYTES = 256;
const THREAD_IDLE_MS = 10_000;

/** Hashes are slow by design, so they are made off the thread that carries the traffic. */
const hashingThread = `
  const { parentPort, workerData } = require("node:worker_threads");
  const [bcrypt, md5] = workerData.map(require);
  const sha1 = (text) => "{SHA}" + require("node:crypto").createHash("sha1").update(text).digest("base64");
  parentPort.on("message", ({ password, hash }) => {
    try {
      if (hash.startsWith("$2")) parentPort.postMessage(bcrypt.hashSync(password, hash.slice(0, 29)));
      else if (hash.startsWith("{SHA}")) parentPort.postMessage(sha1(password));
      else parentPort.postMessage(md5(Buffer.from(password).toString("latin1"), hash));
    } catch {
      parentPort.postMessage("");
    }
  });`;

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

class Hasher {
  readonly #waiting: ((hash: string) => void)[] = [];
  #thread: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;

  get isBusy(): boolean {
    return this.#waiting.length >= MAX_PENDING;
  }

  async matches(password: string, hash: string): Promise<boolean> {
    clearTimeout(this.#idle);
    const thread = (this.#thread ??= this.#start());
    thread.postMessage({ password, hash }, []);
    const made = await new Promise<string>((resolve) => this.#waiting.push(resolve));
    clearTimeout(this.#idle);
    if (this.#waiting.length === 0) this.#idle = setTimeout(() => this.#stop(), THREAD_IDLE_MS).unref();
    return made !== "" && timingSafeEqual(digest(made), digest(hash));
  }

  #start(): Worker {
    const require = createRequire(import.meta.url);
    const workerData = [require.resolve("bcryptjs"), require.resolve("apache-md5")];
    const thread = new Worker(hashingThread, { eval: true, workerData, execArgv: [] });
    thread.on("message", (hash: string) => this.#waiting.shift()?.(hash)).on("error", () => this.#stop());
    thread.unref();
    return thread;
  }

  #stop(): void {
    void this.#thread?.terminate();
    this.#thread = undefined;
    for (const resolve of this.#waiting.splice(0)) resolve("");
  }
}

const hasher = new Hasher();
const files = new WeakMap<Buffer, Passwords>();

/** An htpasswd file, with bcrypt, MD5 or SHA-1 hashes. */
export class Passwords {
  readonly #hashes = new Map<string, string>();
  /** Checks that passed or are under way, by a digest of what was sent. */
  readonly #checks = new Map<string, Promise<string | undefined>>();

  static of(file: Buffer): Passwords {
    const passwords = files.get(file) ?? new Passwords(file.toString());
    files.set(file, passwords);
    return passwords;
  }

  private constructor(text: string) {
    for (const [, user = "", hash = ""] of text.matchAll(/^([^:\n]+):(\S+)/gm)) this.#hashes.set(user, hash);
  }

  /** Resolves to the user's name if the Authorization header is right. */
  check(authorization: string | undefined): Promise<string | undefined> | "busy" {
    const [, encoded = ""] = /^basic +(\S+)$/i.exec(authorization ?? "") ?? [];
    const [, user, password = ""] = /^([^:]*):(.*)$/s.exec(Buffer.from(encoded, "base64").toString()) ?? [];
    const [anyHash] = this.#hashes.values();
    if (user === undefined || !anyHash || password.length > MAX_PASSWORD_BYTES) return Promise.resolve(undefined);

    const key = digest(encoded).toString("latin1");
    const known = this.#checks.get(key);
    if (known) return known;
    if (hasher.isBusy) return "busy";
    // Hash for an unknown user too, so that timing does not reveal which users exist.
    const check = hasher.matches(password, this.#hashes.get(user) ?? anyHash).then((matches) => {
      if (matches && this.#hashes.has(user)) return user;
      this.#checks.delete(key);
      return undefined;
    });
    if (this.#checks.size >= MAX_REMEMBERED) this.#checks.clear();
    this.#checks.set(key, check);
    return check;
  }
}
