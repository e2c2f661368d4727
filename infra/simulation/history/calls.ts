import type { Container } from "../machine/container.ts";
import type { Process } from "../process.ts";

export interface Call {
  service: string;
  /** The caller's address. */
  source: string;
  lastsMs: number;
  /** How many further calls follow. */
  hops: number;
  onEnd(): void;
}

interface Listener<Request> {
  process: Process;
  callPort(service: string): number | undefined;
  receiveCall(call: Call, onOpen: (request: Request) => void): void;
}

/**
 * A task calls the next service, if hops remain. The call takes the way that its host's rules give it: to an edge that
 * listens, or else straight to a task. One that fails, or goes to a task's own name, ends at once.
 */
export function callOnward<Request>(
  edges: Listener<Request>[],
  caller: Container,
  hops: number,
  onEnd: () => void,
  onOpen: (request: Request) => void = () => {},
): void {
  const { world, vips, name } = caller.machine;
  const service = world.callees.get(caller.labels["baton.service"]!) ?? "";
  const [source, rules] = [vips.sourceFor(caller, service), vips.rules.get(service)];
  if (hops === 0 || !caller.isRunning || source === undefined || !rules) return onEnd();

  const lastsMs = world.random.span(5, 600);
  const edge = edges.find((one) => one.process.host === name && rules.edgePorts.includes(one.callPort(service) ?? 0));
  if (edge) return edge.receiveCall({ service, source, lastsMs, hops: hops - 1, onEnd }, onOpen);
  const task = world.random.pick(rules.tasks);
  const callee = world.containers().find(({ labels, isRunning }) => isRunning && labels["baton.task"] === task);
  if (callee) world.clock.after(lastsMs, () => callOnward(edges, callee, hops - 1, onEnd));
  else onEnd();
}
