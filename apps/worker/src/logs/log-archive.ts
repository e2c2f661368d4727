import { randomUUID } from "node:crypto";
import { link, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { archiveAddress, type KeptLog, type LogGap, type LogLine, type Task } from "@baton/core";
import { EngineError } from "@baton/engine";
import { checkDisk, type RequestHandlers, type Store } from "@baton/store";
import { Loop } from "../loop.ts";
import { enforceLimits, type LogLimits, namesIn, sizeOnDisk } from "./limits.ts";
import { readSegments, type SegmentKind, writeSegment } from "./segments.ts";

const SEGMENT_BYTES = 512 * 1024;
/** What a line takes in a segment besides its text. */
const LINE_BYTES = 70;
const SWEEP_EVERY_MS = 10 * 60_000;
/** A removal waits this long for its log. A longer log is saved afterwards. */
const SAVE_WAIT_MS = 50;
const ENGINE_SILENCE_MS = 20_000;

type TaskName = Pick<Task, "service" | "id">;
type Batch = (LogLine | LogGap)[];

export interface ArchiveSettings {
  store: Pick<Store, "relay" | "now">;
  dataDir: string;
  limits: LogLimits;
  report: (error: unknown) => void;
}

function problemOf(error: unknown): string {
  if (error instanceof EngineError) return error.message.replace(/\.$/, "");
  const { code } = error as NodeJS.ErrnoException;
  const cause =
    code === "ENOSPC" || code === "EDQUOT" ? "is full" : "could not be written, as the worker's log explains";
  return `the data folder on ${hostname()} ${cause}`;
}

/** The logs of the containers that this worker has removed, in its data folder. The API reads them through the relay. */
export class LogArchive {
  readonly #settings: ArchiveSettings;
  readonly #root: string;
  readonly #closed = new AbortController();
  readonly #sweeps: Loop;
  /** By task. None of them rejects. */
  readonly #saves = new Map<string, Promise<unknown>>();
  #id: string | undefined;
  #bytes = 0;

  constructor(settings: ArchiveSettings) {
    this.#settings = settings;
    this.#root = join(settings.dataDir, "logs");
    this.#sweeps = new Loop(SWEEP_EVERY_MS, () => this.#sweep(), settings.report);
  }

  /**
   * Begins to save the log of a container that has exited, and returns once the container may be removed: Docker opens
   * all of a log's files before it sends a line, and goes on sending after the removal. It never throws.
   */
  async keep(task: TaskName, read: (signal: AbortSignal) => AsyncGenerator<Batch>): Promise<KeptLog> {
    const { store, dataDir, limits, report } = this.#settings;
    const host = hostname();
    if (limits.maxBytes === 0) return { kind: "failed", problem: `BATON_LOG_MAX_SIZE is 0 on ${host}` };
    const reading = new AbortController();
    const silence = setTimeout(() => reading.abort(), ENGINE_SILENCE_MS).unref();
    let saving: Promise<void> | undefined;
    const end = (): void => {
      clearTimeout(silence);
      reading.abort();
    };
    try {
      const batches = read(reading.signal);
      const head = await batches.next();
      if (head.done) return { kind: "empty" };
      // Redis may need what is left of this disk.
      if (checkDisk(dataDir))
        return { kind: "failed", problem: `the disk of the data folder on ${host} was nearly full` };
      const archive = await this.#open();
      const all = async function* (): AsyncGenerator<Batch> {
        yield head.value;
        for await (const batch of batches) {
          silence.refresh();
          yield batch;
        }
      };
      saving = this.#save(this.#folderOf(task), all()).finally(end);
      this.#track(task.id, saving);
      await Promise.race([saving, sleep(SAVE_WAIT_MS, undefined, { ref: false })]);
      return { kind: "saved", archive, host, from: head.value[0]!.at, expiresAt: store.now() + limits.maxAgeMs };
    } catch (error) {
      // A save reports its own failure, and an engine's words reach the user in the gap.
      if (!saving && !(error instanceof EngineError)) report(error);
      return { kind: "failed", problem: problemOf(error) };
    } finally {
      if (!saving) end();
    }
  }

  /** Waits for the saves that are under way. */
  async close(): Promise<void> {
    await Promise.all(this.#saves.values());
    this.#closed.abort();
    await this.#sweeps.stop();
  }

  #track(id: string, saving: Promise<void>): void {
    const settled = saving.catch(this.#settings.report).finally(() => this.#saves.delete(id));
    this.#saves.set(id, settled);
  }

  /** Segments end at the same lines on every try, so a log that is saved twice replaces itself. */
  async #save(folder: string, batches: AsyncGenerator<Batch>): Promise<void> {
    const { dataDir, limits } = this.#settings;
    let lines: LogLine[] = [];
    let [number, bytes] = [0, 0];
    let kind: SegmentKind = "last";
    const write = async (as: SegmentKind): Promise<void> => {
      if (number > 0 && checkDisk(dataDir))
        throw new Error(`A log was cut short: the disk of ${dataDir} is nearly full.`);
      const written = await writeSegment(folder, number++, as, lines);
      [lines, bytes] = [[], 0];
      this.#bytes += sizeOnDisk(written);
      if (this.#bytes > limits.maxBytes) this.#sweeps.soon();
    };
    for await (const batch of batches) {
      for (const line of batch) {
        if ("gap" in line) kind = "rotated";
        else {
          if (bytes >= SEGMENT_BYTES) await write("part");
          bytes += line.text.length + LINE_BYTES;
          lines.push(line);
        }
      }
    }
    await write(kind);
  }

  async #sweep(): Promise<void> {
    // What is saved during the walk may be counted twice, which only brings the next sweep forward.
    this.#bytes = 0;
    const left = await enforceLimits(this.#root, this.#settings.limits);
    this.#bytes += left;
    if (this.#bytes > this.#settings.limits.maxBytes) this.#sweeps.soon();
    await this.#open();
  }

  #folderOf({ service, id }: Pick<TaskName, "service"> & Partial<TaskName>): string {
    const names = id === undefined ? [service] : [service, id];
    if (!names.every((name) => /^\w[\w.-]*$/.test(name))) throw new Error("that is not the name of a task");
    return join(this.#root, ...names);
  }

  /** The id is in the folder, so that it outlasts a restart and a new host name, and workers that share a folder share it. */
  async #open(): Promise<string> {
    if (this.#id !== undefined) return this.#id;
    const path = join(this.#root, ".id");
    const read = (): Promise<string> => readFile(path, "utf8");
    const create = async (): Promise<string> => {
      const id = randomUUID();
      await mkdir(this.#root, { recursive: true, mode: 0o700 });
      await writeFile(`${path}.${id}`, id, { flush: true })
        .then(() => link(`${path}.${id}`, path).catch(read))
        .finally(() => rm(`${path}.${id}`, { force: true }));
      return read();
    };
    this.#id = await read().catch(create);
    this.#settings.store.relay.serve(archiveAddress(this.#id), this.#handlers(), this.#closed.signal);
    return this.#id;
  }

  #handlers(): RequestHandlers {
    return {
      keptTasks: async (service, pipe) =>
        pipe.send([...this.#saves.keys(), ...(await namesIn(this.#folderOf({ service })))]),
      keptLog: async ({ service, id, ...range }, pipe): Promise<void> => {
        // Empty batches tell the API that the worker is still there.
        while (this.#saves.has(id) && !pipe.signal.aborted) {
          await Promise.race([this.#saves.get(id), sleep(1000, undefined, { ref: false })]);
          await pipe.send([]);
        }
        for await (const batch of readSegments(this.#folderOf({ service, id }), range)) {
          await pipe.send(batch);
          if (pipe.signal.aborted) return;
        }
      },
    };
  }
}
