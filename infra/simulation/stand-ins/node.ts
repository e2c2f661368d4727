// What the store and the worker import from Node's modules for files, chance, time and the host.
import { hkdfSync as derive } from "node:crypto";
import { currentProcess } from "../process.ts";

export { createCipheriv, createDecipheriv, createHash, createHmac, X509Certificate } from "node:crypto";

const keys = new Map<string, ArrayBuffer>();

/** Every process derives the same keys, which is slow. */
export function hkdfSync(...args: Parameters<typeof derive>): ArrayBuffer {
  const name = JSON.stringify(args);
  if (!keys.has(name)) keys.set(name, derive(...args));
  return keys.get(name)!;
}

export const randomUUID = (): string => currentProcess().world.random.hex(12);
export const randomBytes = (count: number): Buffer => Buffer.from(currentProcess().world.random.hex(2 * count), "hex");

/** An abort is noticed when the time is up. */
export const setTimeout = (ms: number, _value?: undefined, { signal }: { signal?: AbortSignal } = {}): Promise<void> =>
  new Promise((resolve, reject) =>
    currentProcess().after(ms, () => (signal?.aborted ? reject(signal.reason as Error) : resolve())),
  );

export const hostname = (): string => currentProcess().name;
export const hostId = (): string => currentProcess().host;
export const networkInterfaces = (): object => ({});

export function readFileSync(path: string): string {
  const text = currentProcess().world.files.get(path);
  if (text === undefined) throw new Error(`ENOENT: ${path}`);
  return text;
}

export const mkdir = (): Promise<void> => Promise.resolve();

export function writeFile(path: string, text: string): Promise<void> {
  currentProcess().world.files.set(path, text);
  return Promise.resolve();
}

export function rename(from: string, to: string): Promise<void> {
  const owner = currentProcess();
  const text = readFileSync(from);
  return owner.call(1, () => void owner.world.files.set(to, text).delete(from));
}

function absent(): never {
  throw new Error("The simulation has no stand-in for this call. Add one to stand-ins/node.ts.");
}

export {
  absent as createSocket,
  absent as existsSync,
  absent as linkSync,
  absent as mkdirSync,
  absent as rmSync,
  absent as statfsSync,
  absent as writeFileSync,
};
