import type { Container } from "../machine/container.ts";
import type { Terms } from "./terms.ts";
import type { Run, Task } from "@baton/core";

/** A container that Baton made, and when Baton's records said what of it. */
export class Life {
  readonly container: Container;
  readonly terms: Terms;
  readonly task: string;
  readonly stack: string;
  readonly service: string;
  readonly slot: string;
  readonly run: Run | undefined;
  /** When its stop was stored, or its record dropped. */
  dismissedAt: number | undefined;
  /** When its own end was stored. */
  endingKnownAt: number | undefined;
  /** When it last left the stored table. */
  unroutedAt: number | undefined;
  wasNodeLost = false;
  wasNodeRemoved = false;
  /** The store lost writes during its life. */
  outlivedLoss = false;
  /** Its record was dropped by a store that could not know of having lost its start. */
  wasForgotten = false;

  constructor(container: Container, terms: Terms) {
    const { labels } = container;
    this.container = container;
    this.terms = terms;
    this.task = labels["baton.task"]!;
    this.stack = labels["baton.stack"]!;
    this.service = labels["baton.service"]!;
    this.slot = labels["baton.slot"]!;
    this.run = (JSON.parse(labels["baton.record"]!) as { task: Task }).task.run;
  }

  get isCanary(): boolean {
    return this.slot.startsWith("canary");
  }

  /** With no check and no port, running is all there is to being ready. */
  get readyAt(): number | undefined {
    const { check, request, startedAt, passedAt } = this.container;
    return check || request.template.routedPorts.length > 0 ? passedAt : startedAt;
  }

  /** Guarantee 3's exception: its slot may move on without having seen it exit. */
  get isWrittenOff(): boolean {
    return this.wasNodeRemoved || this.wasForgotten || (this.wasNodeLost && this.terms.mayReplaceLost);
  }

  /** Ready, unless Baton had stopped it or heard of its end by `time`. */
  seemedReadyAt(time: number): boolean {
    return this.readyAt !== undefined && this.dismissedAt === undefined && !(this.endingKnownAt! < time);
  }
}
