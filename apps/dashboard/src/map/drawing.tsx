import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { linkTo } from "../data/route.ts";
import { useEventValue } from "../data/use-event-value.ts";
import { type Arrow, type Box, type CallGraph, captionOf } from "./graph.ts";
import { captionSize, layOut, pathThrough, type Place, shortened } from "./layout.ts";

const NARROW_PX = 800;
/** A larger map scrolls, since its text would get too small. */
const MIN_SCALE = 0.8;
const tones = ["busy", "bad", "idle"] as const;

function toneOf({ figures: { errors, requests } }: Arrow): (typeof tones)[number] {
  if (errors > 0) return "bad";
  return requests > 0 ? "busy" : "idle";
}

function BoxShape({ box: { label, note, kind, service }, place }: { box: Box; place: Place }): JSX.Element {
  const { x, y, width, height } = place;
  const shape = (
    <g class={`box ${kind}`} transform={`translate(${x} ${y})`}>
      <title>{label}</title>
      <rect x={-width / 2} y={-height / 2} width={width} height={height} rx={kind === "outside" ? height / 2 : 8} />
      <text class="name" y={note ? -7 : 0}>
        {shortened(label)}
      </text>
      {note && <text y={10}>{note}</text>}
    </g>
  );
  return service ? <a href={linkTo("services", service)}>{shape}</a> : shape;
}

function Caption({ arrow, x, y }: { arrow: Arrow; x: number; y: number }): JSX.Element {
  const [first, second] = captionOf(arrow);
  const { width, height } = captionSize;
  return (
    <g class={`caption ${toneOf(arrow)}`} transform={`translate(${x} ${y})`}>
      <rect x={-width / 2} y={-height / 2} width={width} height={height} rx={6} />
      <text class="rate" y={second ? -7 : 0}>
        {first}
      </text>
      <text y={7}>{second}</text>
    </g>
  );
}

export function Drawing({ drawn }: Pick<CallGraph, "drawn">): JSX.Element {
  const direction = useEventValue(window, "resize", () => (innerWidth < NARROW_PX ? "down" : "across"));
  const shape = JSON.stringify([drawn.boxes, drawn.arrows.map(({ from, to }) => [from.id, to.id])]);
  const { width, height, boxes, arrows } = useMemo(() => layOut(drawn, direction), [shape, direction]);
  return (
    <div class="map" role="group" aria-label="Map of the calls. The table below has the same figures." tabIndex={0}>
      <svg viewBox={`0 0 ${width} ${height}`} style={{ maxWidth: `${width}px`, minWidth: `${width * MIN_SCALE}px` }}>
        {tones.map((tone) => (
          <marker
            key={tone}
            id={`head-${tone}`}
            class={tone}
            markerWidth={6}
            markerHeight={6}
            refX={6}
            refY={3}
            orient="auto"
          >
            <path d="M0 0L6 3L0 6z" />
          </marker>
        ))}
        <g aria-hidden="true">
          {drawn.arrows.map((arrow, index) => (
            <path
              key={index}
              class={`arrow ${toneOf(arrow)}`}
              d={pathThrough(arrows[index]!.points)}
              marker-end={`url(#head-${toneOf(arrow)})`}
            />
          ))}
          {drawn.arrows.map((arrow, index) => (
            <Caption key={index} arrow={arrow} {...arrows[index]!.caption} />
          ))}
        </g>
        {drawn.boxes.map((box, index) => (
          <BoxShape key={box.id} box={box} place={boxes[index]!} />
        ))}
      </svg>
    </div>
  );
}
