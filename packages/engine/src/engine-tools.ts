import type { Writable } from "node:stream";
import type {
  ContainerUsage,
  DiskSpace,
  AttachRequest,
  ConnectRequest,
  ExecRequest,
  ImageStreams,
  ImageSummary,
  Layer,
  LogLine,
  LogRequest,
  TerminalSize,
  VolumeTools,
} from "@baton/core";

export interface Output {
  stream: "stdout" | "stderr";
  bytes: Buffer;
}

export interface Streams {
  input: Writable;
  output: AsyncIterable<Output>;
  resize(size: TerminalSize): Promise<void>;
}

export interface Execution extends Streams {
  /** Waits for the command to end. */
  exitCode(): Promise<number>;
}

export interface OwnNetwork {
  id: string;
  name: string;
  stack: string;
  /** Set if its containers cannot talk to each other. */
  isolates?: boolean;
}

/** The calls behind shipping, `logs`, `exec`, `doctor` and the clean-up. */
export interface EngineTools extends ImageStreams, VolumeTools {
  summarizeImage(image: string): Promise<ImageSummary | undefined>;
  tagImage(id: string, pin: string): Promise<void>;
  /** The longest run of these layers, from the lowest up, that any image on the engine has. */
  findLayers(diffIds: string[]): Promise<Layer[]>;

  /** Lines in batches, oldest first. With `follow` it ends when the container does. May throw `ContainerGoneError`. */
  streamLogs(request: LogRequest, signal: AbortSignal): AsyncIterable<LogLine[]>;
  /** `signal` detaches from the command. The engine has no way to end it. */
  exec(request: ExecRequest, signal: AbortSignal): Promise<Execution>;
  /** Also before the container has started. The output ends when it exits. */
  attach(request: AttachRequest, signal: AbortSignal): Promise<Streams>;
  /** A TCP connection to a port of the container. `exitCode` rejects if nothing listened. */
  connect(request: ConnectRequest, signal: AbortSignal): Promise<Execution>;
  /** The time on the engine's clock. */
  time(): Promise<number>;
  /** Of those of these containers that run, or of all that do. It takes a second or two. */
  measureUsage(containers?: string[]): Promise<ContainerUsage[]>;
  /** Returns nothing if the disk is another host's, and no container may be run to measure it. */
  measureDisk(options: { mayRunContainer: boolean }): Promise<DiskSpace | undefined>;

  /** The networks that a Baton made. */
  listOwnNetworks(): Promise<OwnNetwork[]>;
  /** Does nothing if any container uses it. */
  removeNetwork(network: OwnNetwork): Promise<void>;
  /** Returns false, and does nothing, if the image has a tag, has one of `keptIds` or is used by any container. */
  removePulledImage(pinned: string, keptIds: Set<string>): Promise<boolean>;
}
