import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from "@dagrejs/dagre";
import type { CallGraph } from "./graph.ts";

/** Names are drawn in a monospace font, so that a box's width follows from its text. */
const CHARACTER_WIDTH = 7.9;
const MAX_CHARACTERS = 18;
const MIN_WIDTH = 76;
const NOTE_WIDTH = 140;
const BOX_HEIGHT = 42;
const MARGIN = 6;
/** The same for any figures, so that nothing moves when they change. */
export const captionSize = { width: 108, height: 30 };

export type Direction = "across" | "down";

/** `x` and `y` are its centre. */
export interface Place extends Point {
  width: number;
  height: number;
}

/** Boxes and arrows are in the order in which they were given. */
export interface MapLayout {
  width: number;
  height: number;
  boxes: Place[];
  arrows: { points: Point[]; caption: Point }[];
}

/** Keeps both ends, since long names often differ only at one. */
export const shortened = (label: string): string =>
  label.length > MAX_CHARACTERS ? `${label.slice(0, MAX_CHARACTERS - 8)}…${label.slice(-7)}` : label;

export function layOut({ boxes, arrows }: CallGraph["drawn"], direction: Direction): MapLayout {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  const rankdir = direction === "across" ? "LR" : "TB";
  graph.setGraph({ rankdir, nodesep: 16, edgesep: 12, ranksep: 44, marginx: MARGIN, marginy: MARGIN });
  // The library keeps its nodes in plain objects, so it is given numbers and not users' names.
  const ids = new Map(boxes.map(({ id }, index) => [id, `box${index}`]));
  for (const { id, label, note } of boxes) {
    const width = Math.max(note ? NOTE_WIDTH : MIN_WIDTH, shortened(label).length * CHARACTER_WIDTH + 20);
    graph.setNode(ids.get(id)!, { width, height: BOX_HEIGHT });
  }
  // The library can put a loop's label outside the map, so that caption is laid out as a node of its own.
  const ends = arrows.map(({ from, to }) => ({
    v: ids.get(from.id)!,
    w: from === to ? `loop-${ids.get(to.id)}` : ids.get(to.id)!,
  }));
  const isLoop = ({ w }: { w: string }): boolean => w.startsWith("loop");
  for (const edge of ends) {
    if (isLoop(edge)) graph.setNode(edge.w, { ...captionSize });
    graph.setEdge(edge, isLoop(edge) ? {} : { ...captionSize, labelpos: "c" });
  }
  layout(graph);
  const places = boxes.map(({ id }) => graph.node(ids.get(id)!) as Place);
  return {
    width: graph.graph().width!,
    height: graph.graph().height!,
    boxes: places,
    arrows: ends.map((edge) => {
      const { points = [], x = 0, y = 0 } = graph.edge(edge);
      if (!isLoop(edge)) return { points, caption: { x, y } };
      const caption = graph.node(edge.w) as Place;
      return { points: loop(points, direction), caption: { x: caption.x, y: caption.y } };
    }),
  };
}

/** For a service that calls itself: along the route to its caption on one side, and back on the other. */
function loop([start, ...route]: Point[], direction: Direction): Point[] {
  const side = (shift: number): Point[] =>
    route.map(({ x, y }) => (direction === "across" ? { x, y: y + shift } : { x: x + shift, y }));
  return [start!, ...side(-8), ...side(8).toReversed(), start!];
}

/** An SVG path from the first point to the last, with its corners rounded. */
export function pathThrough([first, ...rest]: Point[]): string {
  const curves = rest.map(({ x, y }, index) => {
    const next = rest[index + 1];
    return next ? `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}` : `L${x} ${y}`;
  });
  return `M${first!.x} ${first!.y}${curves.join("")}`;
}
