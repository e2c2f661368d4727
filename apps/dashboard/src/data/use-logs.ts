import { useMemo } from "preact/hooks";
import { type Lines, LogWindow } from "./log-window.ts";
import { type Loadable, usePoll } from "./use-poll.ts";

const POLL_MS = 1000;

/** It polls, because a stream would hold one of the browser's six connections for as long as the page is open. */
export function useLogs(service: string, isPaused: boolean): Loadable<Lines> {
  const logs = useMemo(() => new LogWindow(service), [service]);
  return usePoll(service, isPaused ? Infinity : POLL_MS, (client) =>
    isPaused ? Promise.resolve(logs.shown) : logs.update(client),
  );
}
