import { EngineError } from "./engine.ts";

/** What an engine, a registry or a host said, made safe for one line of a terminal. */
export function oneLine(text: string): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return line.length > 600 ? `${line.slice(0, 600)}…` : line;
}

export const messageOf = (error: unknown): string => oneLine(error instanceof Error ? error.message : String(error));

export const codeOf = (error: unknown): string =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : "";

export const refused = (what: string, fix = ""): EngineError => new EngineError("refused", oneLine(what), oneLine(fix));
export const unreachable = (what: string, fix = ""): EngineError =>
  new EngineError("unreachable", oneLine(what), oneLine(fix));

export const isRefusal = (error: unknown): boolean => error instanceof EngineError && error.kind === "refused";

/** The engine answered with an error status. */
export class StatusError extends EngineError {
  readonly status: number;
  /** The engine's own words. */
  readonly reason: string;

  constructor(status: number, reason: string, what: string, fix?: string) {
    // 502 and 504 come from a proxy in front of the engine, and 503 from an engine whose swarm has no leader.
    super(status >= 502 && status <= 504 ? "unreachable" : "refused", oneLine(what), fix);
    this.status = status;
    this.reason = reason;
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): error is StatusError =>
  error instanceof StatusError && statuses.includes(error.status);

export const saysThat = (error: unknown, pattern: RegExp): error is StatusError =>
  error instanceof StatusError && pattern.test(error.reason);

/** For `catch`: an error with one of these statuses or messages gives `undefined`. Any other is thrown again. */
export const ignoring =
  (...expected: (number | RegExp)[]) =>
  (error: unknown): undefined => {
    if (expected.some((one) => (one instanceof RegExp ? saysThat(error, one) : hasStatus(error, one))))
      return undefined;
    throw error;
  };

const advice: [RegExp, string][] = [
  [
    /port is already allocated|(bind|listen).*: address already in use/,
    "Free that port on the node, or publish another.",
  ],
  [/cannot assign requested address/, "Give an address that the node has, or correct it with `baton node update`."],
  [/bind source path does not exist/, "Create that path on the node, or set bind.create_host_path."],
  [/executable file not found|exec: .*no such file/, "Check the service's command and entrypoint against its image."],
  [/unable to find (user|group)/, "Give a user that the image has, or a number."],
  [/no space left on device/, "Free some disk space on the node."],
  [/attaching to network failed/, "Check that the node reaches a swarm manager on TCP port 2377."],
  [/not a swarm manager|from a worker node/, "Overlay networks are made on a manager: run `baton network enable`."],
  [/cannot restrict inter-container communication/, "Load the kernel module on the node: sudo modprobe br_netfilter"],
  [/live-restore/, "Turn live-restore off in the engine's daemon.json."],
];

export function statusError(status: number, said: string, action: string): StatusError {
  const reason = oneLine(said).replace(/\.$/, "") || `status ${status}`;
  const next = advice.find(([pattern]) => pattern.test(reason))?.[1];
  return new StatusError(status, reason, `Docker could not ${action}: ${reason}.`, next);
}
