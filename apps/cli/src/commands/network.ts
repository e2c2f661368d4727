import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { retryBriefly } from "../api/retries.ts";
import { awaitNetwork } from "../progress/nodes.ts";
import { addWaitOptions, waitFor, type WaitOptions } from "../progress/waiting.ts";
import { print } from "../terminal/output.ts";

export function addNetworkCommand(program: Command): void {
  const command = program
    .command("network")
    .description("let services reach each other across hosts")
    .command("enable")
    .description("join the engines in swarm mode, for its overlay networks alone");
  addWaitOptions(command).action(async (options: WaitOptions) => {
    const client = connect();
    await retryBriefly(() => client.enableNetwork());
    if (options.detach) return print("The nodes are joining. To wait for them, run: baton network enable");
    await waitFor("baton network enable", options, () => awaitNetwork(client));
    print("Networks now span the nodes. A stack that is already running takes this up at its next deploy.", "green");
  });
}
