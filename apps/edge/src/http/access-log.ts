import { systemReason } from "@baton/store/system-errors";
import { destination } from "pino";
import type { Log } from "../settings.ts";
import { answerTo, type Problem } from "./answers.ts";
import { clientAddress } from "./forwarding.ts";
import type { RawRequest } from "./heads.ts";
import { fieldValue, type Peer, type Request } from "./message.ts";

/** Lines are dropped beyond this, so that a slow disk cannot fill the memory. */
const MAX_PENDING_BYTES = 8 * 1024 * 1024;

/** A rejected request may be up to 32 KB of anything, so only this much of each of its parts is logged. */
const MAX_REJECTED_CHARACTERS = 256;

export interface Outcome {
  /** 499 if the client left before an answer. */
  status: number;
  bytes: number;
  startedAt: number;
  service?: string;
  task?: string;
  error?: string;
}

/** One line of JSON for each HTTP request. */
export class AccessLog {
  readonly #output: ReturnType<typeof destination>;

  constructor(where: string, log: Log) {
    let lastProblem: string | undefined;
    const options = { sync: false, maxLength: MAX_PENDING_BYTES, append: true, mode: 0o640 };
    this.#output = destination({ dest: where === "stdout" ? 1 : where, ...options });
    this.#output.on("error", ({ code, message }: NodeJS.ErrnoException) => {
      const problem = systemReason(code ?? message);
      if (problem !== lastProblem) log.error(`The access log cannot be written (${problem}). Check BATON_ACCESS_LOG.`);
      lastProblem = problem;
    });
  }

  /** The query is left out, since it often contains tokens. */
  write(request: Request, url: string, peer: Peer, { startedAt, ...outcome }: Outcome): void {
    const line = {
      time: Date.now(),
      id: request.id,
      client: clientAddress(request, peer),
      scheme: peer.secure ? "https" : "http",
      method: request.method,
      host: request.host,
      path: url.split("?", 1)[0],
      ms: Math.round((performance.now() - startedAt) * 10) / 10,
      ...outcome,
      userAgent: fieldValue(request.fields, "user-agent"),
    };
    this.#output.write(`${JSON.stringify(line)}\n`);
  }

  /** For a request that never became an exchange. `head` is missing if not even that could be parsed. */
  writeRejection(head: Pick<RawRequest, "method" | "url" | "fields"> | undefined, peer: Peer, problem: Problem): void {
    const field = (name: string): string | undefined =>
      head && fieldValue(head.fields, name)?.slice(0, MAX_REJECTED_CHARACTERS);
    const { status, text } = answerTo(problem);
    const line = {
      time: Date.now(),
      client: peer.address,
      scheme: peer.secure ? "https" : "http",
      method: head?.method.slice(0, MAX_REJECTED_CHARACTERS),
      host: field(":authority") ?? field("host"),
      // An absolute URL may contain a password.
      path: head?.url.startsWith("/") ? head.url.split("?", 1)[0]!.slice(0, MAX_REJECTED_CHARACTERS) : undefined,
      status,
      bytes: text.length,
      error: problem,
      userAgent: field("user-agent"),
    };
    this.#output.write(`${JSON.stringify(line)}\n`);
  }

  close(): Promise<void> {
    return new Promise((resolve) => {
      setTimeout(resolve, 1000).unref();
      this.#output.once("close", resolve).once("error", () => resolve());
      this.#output.end();
    });
  }
}
