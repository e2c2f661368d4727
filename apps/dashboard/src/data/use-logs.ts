import type { LogEntry } from "@baton/api/client";
import { useEffect, useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { troubleOf } from "./trouble.ts";
import { type Reading, useIsVisible } from "./use-poll.ts";

const FIRST_LINES = 100;
const KEPT_LINES = 1000;
const REDRAW_MS = 200;
const RETRY_MS = 3000;

export type Line = LogEntry & { number: number };

/** Follows a service's logs while the tab is visible. After a break it begins again with the last lines. */
export function useLogs(service: string, isPaused: boolean): Reading<Line[]> {
  const { client } = useSession();
  const isFollowing = useIsVisible() && !isPaused;
  const [reading, setReading] = useState<Reading<Line[]>>({ value: [] });
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    if (!isFollowing) return undefined;
    const over = new AbortController();
    let lines: Line[] = [];
    let count = 0;
    let retry: number | undefined;
    // A flood of lines must not become a flood of drawing.
    let drawn: Line[] | undefined;
    const redraw = window.setInterval(() => {
      if (drawn !== lines && count > 0) setReading({ value: (drawn = lines) });
    }, REDRAW_MS);
    const follow = async (): Promise<void> => {
      try {
        for await (const entries of client.logs({ service, tail: FIRST_LINES, follow: true }, over.signal)) {
          lines = [...lines, ...entries.map((entry) => ({ ...entry, number: count++ }))].slice(-KEPT_LINES);
        }
      } catch (error) {
        if (!over.signal.aborted) setReading(({ value }) => ({ value, trouble: troubleOf(error) }));
      }
      if (!over.signal.aborted) retry = window.setTimeout(() => setAttempt(attempt + 1), RETRY_MS);
    };
    setReading(({ value }) => ({ value }));
    void follow();
    return () => {
      over.abort();
      clearInterval(redraw);
      clearTimeout(retry);
    };
  }, [client, service, isFollowing, attempt]);
  return reading;
}
