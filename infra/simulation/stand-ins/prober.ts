import type { SocketAddress } from "@baton/core";
import { containerAt } from "../machine/machine.ts";
import { currentProcess } from "../process.ts";

const TIMEOUT_MS = 2000;

interface Result {
  passed: boolean;
  output: string;
  isRefused?: boolean;
}

/** A hung app still accepts connections. */
async function probe(target: SocketAddress, needsAnswer: boolean): Promise<Result> {
  const caller = currentProcess();
  const result = await caller.call(caller.world.latency(2), () => {
    const container = containerAt(caller, target);
    if (container === "silence" || (needsAnswer && container?.phase === "hung")) return undefined;
    const passed = container?.probe(needsAnswer) ?? false;
    return { passed, output: passed ? "status 200" : "nothing listens there", isRefused: !passed && !needsAnswer };
  });
  return result ?? caller.call(TIMEOUT_MS, () => ({ passed: false, output: "no answer in 2 s" }));
}

export const networkProber = (): object => ({
  host: currentProcess().host,
  accepts: (target: SocketAddress) => probe(target, false),
  answers: (target: SocketAddress) => probe(target, true),
});
