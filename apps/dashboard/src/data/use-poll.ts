import type { Client, Watch } from "@baton/api/client";
import { useEffect, useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { type Trouble, troubleOf } from "./trouble.ts";

const RETRY_MS = 2000;

/** The last value stays while there is trouble. */
export interface Reading<Value> {
  value?: Value;
  trouble?: Trouble;
}

export function useIsVisible(): boolean {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const onChange = (): void => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", onChange);
    return () => document.removeEventListener("visibilitychange", onChange);
  }, []);
  return isVisible;
}

/**
 * Reads again and again while the tab is visible, and at once when `key` changes. It does not ask the API to hold
 * a request, since a browser has only six connections to it for all tabs together.
 */
export function usePoll<Value>(
  key: string,
  everyMs: number,
  read: (client: Client, watch: Watch<Value>) => Promise<Value>,
): Reading<Value> {
  const session = useSession();
  const isVisible = useIsVisible();
  const [reading, setReading] = useState<Reading<Value>>({});
  useEffect(() => {
    if (!isVisible) return undefined;
    const watch: Watch<Value> = { wait: 0 };
    let timer: number | undefined;
    let isOver = false;
    const look = async (): Promise<void> => {
      const { value, trouble }: Reading<Value> = await read(session.client, watch).then(
        (answer) => ({ value: answer }),
        (error: unknown) => ({ trouble: troubleOf(error) }),
      );
      if (isOver) return;
      if (trouble?.kind === "unauthorized") return session.signOut("The token is no longer accepted.");
      setReading((last) => {
        if (trouble) return { value: trouble.kind === "outage" ? last.value : undefined, trouble };
        return last.value === value && !last.trouble ? last : { value };
      });
      const pauseMs = trouble ? RETRY_MS : everyMs;
      if (pauseMs !== Infinity) timer = window.setTimeout(() => void look(), pauseMs);
    };
    void look();
    return () => {
      isOver = true;
      clearTimeout(timer);
    };
  }, [session, key, everyMs, isVisible]);
  return reading;
}
