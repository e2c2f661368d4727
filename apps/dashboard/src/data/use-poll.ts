import type { Client, Watch } from "@baton/api/client";
import { useEffect, useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { type Failure, toFailure } from "./failure.ts";
import { useEventValue } from "./use-event-value.ts";

const RETRY_MS = 2000;

/** During an outage, `value` keeps the last result. */
export interface Loadable<Value> {
  value?: Value;
  failure?: Failure;
}

export const useIsVisible = (): boolean => useEventValue(document, "visibilitychange", () => !document.hidden);

/**
 * Polls while the tab is visible, and at once when `key` changes. It does not long-poll, because a browser allows only
 * six connections to the API across all tabs.
 */
export function usePoll<Value>(
  key: string,
  everyMs: number,
  read: (client: Client, watch: Watch<Value>) => Promise<Value>,
): Loadable<Value> {
  const session = useSession();
  const isVisible = useIsVisible();
  const [loadable, setLoadable] = useState<Loadable<Value>>({});
  useEffect(() => {
    if (!isVisible) return undefined;
    const watch: Watch<Value> = { wait: 0 };
    let timer: number | undefined;
    let isCancelled = false;
    const poll = async (): Promise<void> => {
      const began = performance.now();
      const { value, failure }: Loadable<Value> = await read(session.client, watch).then(
        (answer) => ({ value: answer }),
        (error: unknown) => ({ failure: toFailure(error) }),
      );
      if (isCancelled) return;
      if (failure?.kind === "unauthorized") return session.signOut("The token is no longer accepted.");
      setLoadable((last) => {
        if (failure) return { value: failure.kind === "outage" ? last.value : undefined, failure };
        return last.value === value && !last.failure ? last : { value };
      });
      // A slow answer holds a connection, so the page then leaves it to others for as long again.
      const pauseMs = failure ? RETRY_MS : Math.max(everyMs, performance.now() - began);
      if (pauseMs !== Infinity) timer = window.setTimeout(() => void poll(), pauseMs);
    };
    void poll();
    return () => {
      isCancelled = true;
      clearTimeout(timer);
    };
  }, [session, key, everyMs, isVisible]);
  return loadable;
}
