import { describe, expect, test } from "vitest";
import { statusError } from "../errors.ts";
import { setAttachment } from "./attachments.ts";
import { startContainer } from "./lifecycle.ts";

// What Docker 28 answers while a swarm manager still has the address, and at the next try.
const timedOut = "attaching to network failed, make sure your network options are correct and check manager logs";
const notFound = "network shop_default not found";

/** Fails its first calls, other than inspections, with these errors. */
function clientThatFails(errors: string[]): any {
  const container = { State: { Status: "created" }, Config: {}, NetworkSettings: { Networks: {} } };
  return {
    async call(action) {
      if (action.startsWith("inspect")) return container;
      if (errors.length > 0) throw statusError(500, errors.shift()!, action);
      return undefined;
    },
  };
}

describe.each([
  ["a connect", (client) => setAttachment(client, "id", { network: "shop_default", aliases: [] })],
  ["a start", (client) => startContainer(client, "id")],
])("%s on an overlay", (_what, join) => {
  test("gets past one timeout of the swarm manager", async () => {
    const errors = [timedOut, notFound];
    await join(clientThatFails(errors));
    expect(errors).toEqual([]);
  });

  test("fails at the second, and for a network that is not there", async () => {
    await expect(join(clientThatFails([timedOut, notFound, timedOut]))).rejects.toThrow("port 2377");
    await expect(join(clientThatFails([notFound]))).rejects.toThrow(notFound);
  });
});
