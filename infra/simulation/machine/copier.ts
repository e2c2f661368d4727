// Stands in for copier.py. It takes the same commands and gives the same reports, and its data is a `Content`.
import type { Copier, CopierReport, CopierRequest } from "@baton/core";
import { EngineError } from "@baton/engine";
import type { Process } from "../process.ts";
import type { World } from "../world.ts";
import { type Machine, refused } from "./machine.ts";
import type { Content, Folder, RunningCopier } from "./volumes.ts";

export type EngineCall = <Result>(ms: number, effect: (machine: Machine) => Result) => Promise<Result>;
type Input = Parameters<Copier>[0];

/** The first pass reports this many bytes, and each later one a tenth of the one before. */
const FIRST_PASS_BYTES = 20 * 2 ** 20;

const line = (message: CopierReport | number): Buffer => Buffer.from(`${JSON.stringify(message)}\n`);

/** The bytes between copiers may pass through Redis, so they are only an index of `world.shipped`. */
export const shippedIn = (world: World, bytes: Uint8Array): (Content | undefined)[] =>
  world.shipped[Number(Buffer.from(bytes).toString())]!;

class SimulatedCopier implements RunningCopier {
  readonly operation: string;
  readonly mounts: string[];
  readonly hasExited: () => boolean;
  readonly #machine: Machine;
  readonly #call: EngineCall;
  readonly #folders: Folder[];
  #isDone = false;

  constructor(machine: Machine, request: CopierRequest, call: EngineCall, isAbandoned: () => boolean) {
    this.operation = request.operation;
    this.mounts =
      "volumes" in request ? request.volumes : [request.volume, ...("copy" in request ? [request.copy] : [])];
    this.hasExited = () => this.#isDone || isAbandoned();
    this.#machine = machine;
    this.#call = call;
    this.#folders = this.mounts.map((name) => {
      const volume = machine.volumes.byName.get(name);
      if (!volume) throw refused(`the volume ${name} does not exist`);
      return volume.folder;
    });
    machine.volumes.copiers.add(this);
  }

  async *run(request: CopierRequest, input: Input): AsyncGenerator<Uint8Array> {
    const [first, second] = [this.#folders.slice(0, 1), this.#folders.slice(1)];
    try {
      if (request.command === "send") yield* this.#send(this.#folders, input);
      if (request.command === "receive") yield* this.#receive(this.#folders, input);
      if (request.command === "clone") yield* this.#receive(second, this.#send(first, input));
      if (request.command === "pack") yield* this.#send(first, [Buffer.of()]);
      if (request.command === "unpack") yield* this.#receive(second, input, second[0]!.inode);
      if (request.command === "inspect")
        yield line(await this.#step(10, () => ({ bytes: 0, folder: first[0]!.inode, isEmpty: !first[0]!.content })));
      if (request.command === "swap") for await (const _go of input) await this.#step(20, () => this.#swap(request));
    } finally {
      this.#isDone = true;
    }
  }

  /** What was sent to it takes effect even if its client has gone since. Only its removal prevents that. */
  async #step<Result>(ms: number, effect: () => Result): Promise<Result> {
    const cutOff = new EngineError("unreachable", "the copy was cut off");
    if (this.hasExited()) throw cutOff;
    return this.#call(ms, ({ volumes }) => {
      if (!volumes.copiers.has(this)) throw cutOff;
      return effect();
    });
  }

  async *#send(folders: Folder[], commands: Input): AsyncGenerator<Uint8Array> {
    const { world, volumes } = this.#machine;
    const read = (folder: Folder): Content | undefined =>
      folder.content && { ...folder.content, isWhole: folder.content.isWhole && !volumes.writerOf(folder) };
    for await (const _command of commands)
      yield line(await this.#step(50, () => world.shipped.push(folders.map(read)) - 1));
  }

  async *#receive(folders: Folder[], passes: Input, inode?: string): AsyncGenerator<Uint8Array> {
    const { world, name } = this.#machine;
    let [bytes, passBytes] = [0, FIRST_PASS_BYTES];
    for await (const pass of passes) {
      const store = (isFinished: boolean): void => {
        for (const [i, folder] of folders.entries()) {
          const content = shippedIn(world, pass)[i];
          world.observer?.erasing(this.#machine, folder);
          folder.content = content && { ...content, isWhole: content.isWhole && isFinished };
        }
      };
      await this.#step(10, () => store(false));
      yield line({ bytes });
      await this.#step(world.random.span(20, 1000), () => {
        if (world.random.chance(world.noise.failedCall)) throw refused("its disk is full");
        store(true);
        world.note(`${world.actor!.name} copies a pass of ${this.mounts[0]} to ${name}`);
      });
      bytes += passBytes;
      passBytes = Math.ceil(passBytes / 10);
      yield line({ bytes, isWhole: true, folder: inode });
    }
  }

  #swap({ volume: name, copy, folder }: CopierRequest & { command: "swap" }): void {
    const { world, volumes } = this.#machine;
    const [volume, spare] = [volumes.byName.get(name), volumes.byName.get(copy)];
    if (!volume || !spare) throw refused("No such file or directory");
    if (world.random.chance(3 * world.noise.failedCall)) throw refused("Device or resource busy");
    if (folder ? spare.folder.inode !== folder : spare.folder.content) return;
    world.note(`${world.actor!.name} exchanges ${name} and ${copy} on ${this.#machine.name}`);
    world.observer?.replacing(this.#machine, volume.folder);
    [volume.folder, spare.folder] = [spare.folder, volume.folder];
    // A restore counts as one more write, so what it has replaced is stale.
    const [restored, dataset] = [volume.folder.content, spare.folder.content?.dataset];
    if (restored && dataset) volume.folder.content = { ...restored, dataset, writes: ++dataset.acknowledged };
  }
}

export async function startCopier(
  caller: Process,
  call: EngineCall,
  request: CopierRequest,
  signal: AbortSignal,
): Promise<Copier> {
  const isAbandoned = (): boolean => signal.aborted || !caller.isAlive;
  const copier = await call(300, (machine) => new SimulatedCopier(machine, request, call, isAbandoned));
  return (input) => copier.run(request, input);
}
