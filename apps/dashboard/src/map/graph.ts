// What the map of a stack shows, before it is laid out.
import type { CallLink, StackCalls } from "@baton/api/client";
import { amount, duration, plural, shortName } from "../format.ts";

/** More than this cannot be read, and takes long to lay out. */
export const MAX_ARROWS = 60;

export interface Box {
  id: string;
  label: string;
  kind: "measured" | "unmeasured" | "foreign" | "outside";
  note?: string;
  /** The service whose page it leads to. */
  service?: string;
}

export interface Arrow {
  from: Box;
  to: Box;
  figures: CallLink;
}

export interface CallGraph {
  arrows: Arrow[];
  /** The busiest arrows, in the same order, and the boxes at their ends. */
  drawn: { arrows: Arrow[]; boxes: Box[] };
  /** The stack's services that no drawn arrow touches. */
  apart: Box[];
}

// No service has a space in its name.
const outside: Box = { id: " outside", label: "Outside", kind: "outside" };
const unseen: Box = { id: " unseen", label: "Other stacks", kind: "foreign" };

export function graphOf({ stack, services, links }: StackCalls): CallGraph {
  const own = services.map(({ name, vip, measured }): Box => {
    const box = { id: name, service: name, label: shortName({ name, stack }) };
    if (measured) return { ...box, kind: "measured" };
    return { ...box, kind: "unmeasured", note: `${vip ? "no edge" : "direct"}, not measured` };
  });
  const boxes = new Map(own.map((box) => [box.id, box]));
  const boxOf = (name: string | undefined): Box => {
    if (name === undefined) return unseen;
    if (!boxes.has(name))
      boxes.set(name, { id: name, service: name, label: name, kind: "foreign", note: "another stack" });
    return boxes.get(name)!;
  };
  const arrows = [
    ...services.flatMap(({ name, outside: figures }) => (figures ? { from: outside, to: boxOf(name), figures } : [])),
    ...links.map((figures) => ({ from: boxOf(figures.caller), to: boxOf(figures.callee), figures })),
  ];
  const busiest = new Set(arrows.toSorted((a, b) => b.figures.requests - a.figures.requests).slice(0, MAX_ARROWS));
  const drawn = arrows.filter((arrow) => busiest.has(arrow));
  const ends = new Set(drawn.flatMap(({ from, to }) => [from, to]));
  return { arrows, drawn: { arrows: drawn, boxes: [...ends] }, apart: own.filter((box) => !ends.has(box)) };
}

export const rateOf = ({ perSecond }: CallLink): string =>
  perSecond > 0 && perSecond < 1 ? `${amount(perSecond * 60)}/min` : `${amount(perSecond)}/s`;

/** The two lines beside an arrow. */
export function captionOf({ from, figures }: Arrow): [string, string] {
  const { latencyMs, errors } = figures;
  const failed = errors < 1000 ? plural(errors, "error") : `${amount(errors)} errors`;
  if (latencyMs) return [`${rateOf(figures)}, ${duration(latencyMs.p95)}`, failed];
  return [from.kind === "outside" ? "no HTTP request" : "no new call", errors > 0 ? failed : ""];
}
