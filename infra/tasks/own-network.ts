import { mayUnshare } from "../bed/sealing.ts";
import { runVisibly } from "./commands.ts";

type Main = (args: string[]) => Promise<number>;

/** Where it may, runs the task again in a network namespace, so that its load and its made-up addresses reach nothing. */
export function inOwnNetwork(main: Main): Main {
  if (process.env.BATON_OWN_NETWORK || !mayUnshare()) return main;
  const script = 'ip link set lo up && BATON_OWN_NETWORK=1 exec "$@"';
  return () => runVisibly(["unshare", "--net", "sh", "-c", script, "sh", ...process.argv]);
}
