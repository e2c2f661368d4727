import { RelayError } from "@baton/store";

/** The first answer to a call that a worker relays to a node's engine, or why there was none. */
export async function firstAnswer<Answer>(
  call: Promise<AsyncIterable<Answer> & { close(reason: string): void }>,
  timeoutMs: number,
): Promise<Answer | RelayError> {
  try {
    const pipe = await call;
    setTimeout(() => pipe.close("it is too slow"), timeoutMs).unref();
    for await (const answer of pipe) return answer;
    return new RelayError("it gave no answer");
  } catch (error) {
    if (error instanceof RelayError) return error;
    throw error;
  }
}
