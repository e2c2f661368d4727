import type { LogEntry } from "@baton/api/client";
import { useEffect, useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { toFailure } from "./failure.ts";
import { type Loadable, useIsVisible } from "./use-poll.ts";

const FIRST_LINES = 100;
const KEPT_LINES = 1000;
const REDRAW_MS = 200;
const RETRY_MS = 3000;

export type Line = LogEntry & { number: number };

/** Follows a service's logs while the tab is visible. After a break it begins again with the last lines. */
export function useLogs(service: string, isPaused: boolean): Loadable<Line[]> {
  const { client } = useSession();
  const isFollowing = useIsVisible() && !isPaused;
  const [loadable, setLoadable] = useState<Loadable<Line[]>>({ value: [] });
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    if (!isFollowing) return undefined;
    const over = new AbortController();
    let lines: Line[] = [];
    let count = 0;
    let retry: number | undefined;
    // Redraw on a timer, so that a burst of lines does not cause a render for each.
    let drawn: Line[] | undefined;
    const redraw = window.setInterval(() => {
      if (drawn !== lines && count > 0) setLoadable({ value: (drawn = lines) });
    }, REDRAW_MS);
    const follow = async (): Promise<void> => {
      try {
        for await (const entries of client.logs({ service, tail: FIRST_LINES, follow: true }, over.signal)) {
          lines = [...lines, ...entries.map((entry) => ({ ...entry, number: count++ }))].slice(-KEPT_LINES);
        }
      } catch (error) {
        if (!over.signal.aborted) setLoadable(({ value }) => ({ value, failure: toFailure(error) }));
      }
      if (!over.signal.aborted) retry = window.setTimeout(() => setAttempt(attempt + 1), RETRY_MS);
    };
    setLoadable(({ value }) => ({ value }));
    void follow();
    return () => {
      over.abort();
      clearInterval(redraw);
      clearTimeout(retry);
    };
  }, [client, service, isFollowing, attempt]);
  return loadable;
}
