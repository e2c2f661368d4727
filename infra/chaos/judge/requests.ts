import { CUT, flawOf, KEPT_MS, type Request, type Span, UNRESOLVED, type Violation, WORK_MS } from "../record.ts";
import { type Case, type Container, isRunningAt, overlaps } from "./case.ts";

/** The edge takes this long, at most, to notice that a task has gone silent. Until then it may send it requests. */
const NOTICE_MS = 5000;
/** The edge holds a request this long while every task in its table refuses connections. */
const REFUSED_MS = 5000;
/** An engine reports an exit a little after the process's connections closed. */
const EXIT_LAG_MS = 3000;

/** The router puts flushed rules back within this time. */
const RESTORE_MS = 5000;
/** A signal to a process takes effect a little after it was sent. */
const KILL_LAG_MS = 500;

const spanOf = ({ sentAt, answeredAt }: Request): Span => ({ from: sentAt, to: answeredAt });
const diedUnasked = ({ endedAt, signalledAt = Infinity, warmAt }: Container): boolean =>
  warmAt < endedAt && endedAt < signalledAt;

/** A connection that was made while the edge was dead leads straight to a task, and is not drained. */
const mayBypassEdge = ({ sentAt }: Request, { isCalled, faults }: Case): boolean =>
  isCalled === true &&
  faults.some(({ kind, from, to }) => kind === "kill edge" && from <= sentAt && sentAt <= to + KEPT_MS);

/** What docs/calls.md says that each fault costs. A reload of the edge or a killed router costs nothing. */
function excuseForCall(request: Request, subject: Case): string | undefined {
  const span = spanOf(request);
  const met = (wanted: string, lastsMs?: number): boolean =>
    subject.faults.some(
      ({ kind, from, to }) => kind === wanted && overlaps(span, { from, to: lastsMs ? from + lastsMs : to }),
    );
  if (request.failure === UNRESOLVED)
    return met("kill holder") ? "call made while its name's holder was dead" : undefined;
  if (met("kill edge", KILL_LAG_MS)) return "call in flight at an edge that was killed";
  if (met("flush rules", RESTORE_MS)) return "call within 5 s of a flush of the rules";
  const lostItsTask = subject.containers.some(({ endedAt }) =>
    overlaps(span, { from: endedAt - EXIT_LAG_MS, to: endedAt + EXIT_LAG_MS }),
  );
  return mayBypassEdge(request, subject) && lostItsTask ? "call past a dead edge to a task that ended" : undefined;
}

/** Why a failed request breaks no guarantee, if it does not. No fault of a worker, the API or Redis is a reason. */
export function excuseFor(request: Request, subject: Case): string | undefined {
  const { containers, faults, isCalled } = subject;
  if (isCalled && (request.failure === CUT || request.failure === UNRESOLVED)) return excuseForCall(request, subject);
  if (request.failure !== "502" && request.failure !== "504") return undefined;
  const span = spanOf(request);
  if (request.method === "POST") {
    const fault = faults.find(
      ({ kind, host, from }) =>
        (kind === "cut link" || kind === "crash engine") &&
        overlaps(span, { from, to: from + NOTICE_MS }) &&
        containers.some((container) => container.engine === host && isRunningAt(container, from - 1)),
    );
    if (fault) return `POST in flight to a host ${fault.kind === "cut link" ? "whose link was cut" : "that crashed"}`;
    const hasCrashed = (container: Container): boolean =>
      flawOf(container.version) === "crashing" &&
      diedUnasked(container) &&
      overlaps(span, { from: container.endedAt - EXIT_LAG_MS, to: container.endedAt });
    if (containers.some(hasCrashed)) return "POST in flight to a release that crashed by itself";
  }
  const isUnnoticed = (container: Container): boolean =>
    diedUnasked(container) && overlaps(span, { from: container.endedAt, to: container.removedAt ?? Infinity });
  const couldServe = (container: Container): boolean =>
    container.hasServed &&
    container.warmAt < span.from &&
    Math.min(container.endedAt, container.signalledAt ?? Infinity) > span.to + EXIT_LAG_MS &&
    !faults.some((fault) => fault.kind === "cut link" && fault.host === container.engine && overlaps(span, fault));
  if (span.to - span.from >= REFUSED_MS && containers.some(isUnnoticed) && !containers.some(couldServe))
    return "held for 5 s while every routed task was dead";
  return undefined;
}

/** Guarantees 1, 2, 6 and 10, as the clients saw them. */
export function* judgeRequests(subject: Case): Generator<Violation> {
  const byId = new Map(subject.containers.map((container) => [container.id, container]));
  for (const request of subject.requests) {
    const { method, failure, version, sentAt: at, answeredAt } = request;
    const { name, signalledAt = Infinity } = byId.get(request.container ?? "") ?? {};
    if (failure && !excuseFor(request, subject)) {
      yield { rule: "no request lost", at, message: `a ${method} got ${failure} after ${answeredAt - at} ms` };
    }
    if (flawOf(version) === "sick") {
      yield { rule: "ready before routed", at, message: `${name} answered, and never passed its check` };
    }
    // The app cannot have answered sooner than this, however late the client read the answer. Clocks round by 1 ms.
    if (at + WORK_MS - 2 > signalledAt && !mayBypassEdge(request, subject)) {
      yield { rule: "drained before signalled", at, message: `${name} had a request after its signal` };
    }
  }
}
