import type { Life } from "../../bed/history.ts";
import {
  type Command,
  type Fault,
  flawOf,
  type Request,
  type SoakRecord,
  type Span,
  type Subject,
  WARM_MS,
} from "../record.ts";

/** A node is lost after 15 s. Its last ping before a fault, and its first after, take up part of that. */
const MAY_LOSE_NODE_MS = 10_000;

export const overlaps = (a: Span, b: Span): boolean => a.from <= b.to && b.from <= a.to;

export interface Container extends Life {
  slot: string;
  /** The earliest at which it can have passed its check. */
  warmAt: number;
  /** Its exit. An engine that crashes reports none, so then it is the crash. */
  endedAt: number;
  /** Whether a client has had an answer from it, which proves that it was ready. */
  hasServed: boolean;
  /** When its node can first have counted as lost. */
  strandedAt: number;
}

/** One service's share of the record. */
export interface Case extends Subject {
  hosts: string[];
  containers: Container[];
  requests: Request[];
  commands: Command[];
  faults: Fault[];
}

export function caseOf(record: SoakRecord, subject: Subject): Case {
  const { hosts, faults } = record;
  const requests = record.requests.filter(({ stack }) => stack === subject.stack);
  const served = new Set(requests.map(({ container }) => container));
  const containers = (record.lives[subject.stack] ?? []).map((life): Container => {
    const { id, name, engine, version, createdAt, startedAt = Infinity, exitedAt = Infinity } = life;
    const later = faults.filter(({ host, to }) => host === engine && to > createdAt);
    const crash = later.find(({ kind, from }) => kind === "crash engine" && from >= startedAt);
    const loss = later.find(({ from, to }) => to - from >= MAY_LOSE_NODE_MS);
    const canPass = flawOf(version) === undefined || flawOf(version) === "crashing";
    return {
      ...life,
      slot: name.split(".")[1]!,
      // The engine reports a start a little after the process began.
      warmAt: canPass ? startedAt + WARM_MS / 2 : Infinity,
      endedAt: Math.min(exitedAt, crash?.from ?? Infinity),
      hasServed: served.has(id),
      strandedAt: loss && !subject.hasData ? loss.from + MAY_LOSE_NODE_MS : Infinity,
    };
  });
  const commands = record.commands.filter(({ stack }) => stack === subject.stack);
  return { ...subject, hosts, containers, requests, commands, faults };
}

export const isRunningAt = ({ startedAt = Infinity, endedAt }: Container, at: number): boolean =>
  startedAt <= at && at < endedAt;
