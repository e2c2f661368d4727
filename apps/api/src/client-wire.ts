// How the client reads answers. Like the client, it brings no server code with it.
import type { Problem } from "./schemas/resources.ts";

/** The server sends a keep-alive line three times as often. */
const SILENCE_MS = 30_000;

export interface Answer {
  status: number;
  headers: { get(name: string): string | null };
  arrayBuffer(): Promise<ArrayBuffer>;
  readonly body: { getReader(): { read(): Promise<{ done: boolean; value?: Uint8Array }> } } | null;
}

/** The part of `fetch` that the client uses. */
export type Fetch = (
  url: string,
  init: {
    method: string;
    headers: Record<string, string>;
    body?: string | Uint8Array<ArrayBuffer>;
    signal: AbortSignal;
  },
) => Promise<Answer>;

/** The server said no. */
export class ApiError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/** No answer came. A request that changes something may still have arrived. */
export class NoAnswerError extends Error {}

export function parseAnswer<Value>(status: number, contentType: string, bytes: ArrayBuffer): Value {
  if (status === 200 && contentType === "application/gzip") return new Uint8Array(bytes) as Value;
  const text = new TextDecoder().decode(bytes);
  if (contentType.startsWith("application/problem+json")) throw new ApiError(JSON.parse(text) as Problem);
  if (status === 204) return undefined as Value;
  if (status < 300 && contentType.startsWith("application/json")) return JSON.parse(text) as Value;
  const detail = `The answer (HTTP ${status}) did not come from Baton's API.`;
  throw new ApiError({ type: "about:blank", title: "Unexpected answer", status, detail, code: "not-baton" });
}

export function noAnswer(error: unknown, hasTimedOut: boolean): NoAnswerError {
  return new NoAnswerError(hasTimedOut ? "it did not answer in time" : (error as Error).message, { cause: error });
}

/** The values of an answer that has one to a line, in batches as they come. It ends quietly when `stop` aborts. */
export async function* readJsonLines<Value extends { kind: string }>(
  open: (signal: AbortSignal) => Promise<Answer>,
  stop?: AbortSignal,
): AsyncGenerator<Value[]> {
  const request = new AbortController();
  const inTime = async <Result>(work: Promise<Result>): Promise<Result> => {
    const timer = setTimeout(() => request.abort(), SILENCE_MS);
    return work
      .catch((error: unknown) => Promise.reject(noAnswer(error, request.signal.aborted)))
      .finally(() => clearTimeout(timer));
  };
  stop?.addEventListener("abort", () => request.abort(), { signal: request.signal });
  try {
    stop?.throwIfAborted();
    const answer = await inTime(open(request.signal));
    const type = answer.headers.get("content-type") ?? "";
    if (!type.startsWith("application/x-ndjson")) parseAnswer(answer.status, type, await inTime(answer.arrayBuffer()));
    const reader = answer.body!.getReader();
    const decoder = new TextDecoder();
    for (let rest = ""; ;) {
      const { done, value } = await inTime(reader.read());
      if (done) throw noAnswer(new Error("its answer was cut short"), false);
      const lines = (rest + decoder.decode(value, { stream: true })).split("\n");
      rest = lines.pop()!;
      const values = lines.filter(Boolean).map((line) => JSON.parse(line) as Value);
      const isLast = values.at(-1)?.kind === "end";
      if (isLast) values.pop();
      if (values.length > 0) yield values;
      if (isLast) return;
    }
  } catch (error) {
    if (!stop?.aborted) throw error;
  } finally {
    request.abort();
  }
}
