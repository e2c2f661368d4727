/** So many of a task's last lines are in its record. */
export const LAST_LOG_LINES = 50;

/** What became of a task's log when its container was removed. The lines themselves are never in Redis. */
export type KeptLog =
  | {
      kind: "saved";
      /** The id of the worker's log archive that has it, and the name of that worker's host. */
      archive: string;
      host: string;
      /** The time of its first line. */
      from: string;
      expiresAt: number;
    }
  | { kind: "empty" }
  /** `problem` is a clause for a user. */
  | { kind: "failed"; problem: string };

/** Why lines are missing. Only those that are `unreachable` may come back. */
export const gapCauses = ["unreachable", "limit", "rotation", "not-kept"] as const;
export type GapCause = (typeof gapCauses)[number];

/** Stands among a task's lines for those that are missing. `gone` means that the container no longer exists. */
export interface LogGap {
  at: string;
  gap: GapCause | "gone";
  /** A clause for a user. */
  text: string;
}

/** Which of a task's lines are wanted. Times are written as a line's `at` is. */
export interface LogRange {
  /** Only lines later than this. */
  after?: string;
  /** Only lines up to this. */
  until?: string;
  /** Only the last of those. Unset is every line. */
  tail?: number;
}

/** Where the relay finds the workers that have an archive. No node's id has a space. */
export const archiveAddress = (archive: string): string => `logs ${archive}`;
