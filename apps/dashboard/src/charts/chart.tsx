import type { JSX } from "preact";
import { timeOfDay } from "../format.ts";
import { ceilingFor, shapesOf, SIDE, type Values } from "./shapes.ts";

export interface Series {
  name: string;
  /** A class that gives its colour. */
  tone: string;
  values: Values;
}

export interface ChartProps {
  title: string;
  /** The first series is drawn filled, and its value is shown large. */
  series: [Series, ...Series[]];
  format: (value: number) => string;
  isStepped?: boolean;
}

interface Cursor {
  times: string[];
  /** The step under the pointer. Defaults to the last. */
  cursor: number | undefined;
  onCursor: (index: number | undefined) => void;
}

const keySteps: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

export function Chart({
  title,
  series,
  format,
  isStepped = false,
  times,
  cursor,
  onCursor,
}: ChartProps & Cursor): JSX.Element {
  const last = times.length - 1;
  const index = Math.min(cursor ?? last, last);
  const ceiling = ceilingFor(Math.max(...series.flatMap(({ values }) => values.map((value) => value ?? 0))));
  const readings = series.map(({ name, tone, values }) => {
    const value = values[index];
    return { name, tone, text: value === undefined ? "–" : format(value) };
  });
  const moveTo = (wanted: number): void => onCursor(Math.max(0, Math.min(last, wanted)));
  return (
    <figure class="chart">
      <figcaption>
        <h3>{title}</h3>
        <p>
          {readings.map(({ name, tone, text }) => (
            <span key={name} class={tone}>
              <b>{text}</b> <small>{name}</small>
            </span>
          ))}
        </p>
      </figcaption>
      <div
        class="plot"
        role="slider"
        tabIndex={0}
        aria-label={title}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={index}
        aria-valuetext={`${timeOfDay(times[index]!)}: ${readings.map(({ name, text }) => `${text} ${name}`).join(", ")}`}
        onPointerMove={({ clientX, currentTarget }) => {
          const { left, width } = currentTarget.getBoundingClientRect();
          moveTo(Math.floor(((clientX - left) / width) * times.length));
        }}
        onPointerLeave={() => onCursor(undefined)}
        onBlur={() => onCursor(undefined)}
        onKeyDown={(event) => {
          const step = keySteps[event.key];
          if (step === undefined) return;
          event.preventDefault();
          moveTo(index + step);
        }}
      >
        <small>{format(ceiling)}</small>
        <svg viewBox={`0 0 ${SIDE} ${SIDE}`} preserveAspectRatio="none" aria-hidden="true">
          <path class="grid" d={`M0,0H${SIDE}M0,${SIDE / 2}H${SIDE}M0,${SIDE}H${SIDE}`} />
          {series.toReversed().map((each) => {
            const { line, area } = shapesOf(each.values, ceiling, isStepped);
            return (
              <g key={each.name} class={each.tone}>
                {each === series[0] && <path class="area" d={area} />}
                <path class="line" d={line} />
              </g>
            );
          })}
          {cursor !== undefined && <path class="cursor" d={`M${((index + 0.5) / times.length) * SIDE},0V${SIDE}`} />}
        </svg>
      </div>
      <small class="times">
        <time>{timeOfDay(times[0]!)}</time>
        <time>{timeOfDay(times[index]!)}</time>
      </small>
    </figure>
  );
}
